"""Turn benchmark runs into docs/benchmarks.md and its chart.

    python -m benchmarks.publish RUN.json [LATER.json ...]

Runs on a machine with a GPU go to docs/benchmarks-gpu.md. A later file replaces each workload that
it repeats whole, so a ratio never spans two runs.
"""

import json
import statistics
import sys
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.ratios import by_workload, duration, rivals, times

DOCS = Path(__file__).parent.parent / "docs"
PIXELS = 70_000 * 784
# The least that a workload must do, in the units of each limit.
FLOORS = {
    "HOG, 70,000 digits, 4 px cells": {
        "reading memory": PIXELS,
        "writing new memory": 70_000 * 1296 * 4,
    },
    "HOG, 70,000 digits, 7 px cells": {
        "reading memory": PIXELS,
        "writing new memory": 70_000 * 324 * 4,
    },
    "Hu moments, 70,000 digits": {"reading memory": PIXELS},
    "deskew, 70,000 digits": {"reading memory": PIXELS, "writing new memory": PIXELS * 4},
    "shape features, 70,000 digits": {"reading memory": PIXELS},
    "normal equation, 1,000,000 x 100": {"float64 products": 1e6 * 100 * 101},
    "normal equation, 10,000,000 x 100": {"float64 products": 1e7 * 100 * 101},
    "normal equation, 10,000,000 x 4": {"reading memory": 1e7 * 5 * 8},
    "MLP, 256 units, MNIST pixels, 5 epochs": {"float32 products": 3e5 * 256 * (784 * 4 + 10 * 6)},
}
CHARTED = [
    *(name for name in FLOORS),
    "naive Bayes, fit 60,000 x 784 and predict 70,000, float64",
    "mini-batch descent, 60,000 x 784, 5 epochs",
    "Bayesian regression, 1,000,000 x 100",
    "10,000 problems of 200 x 5",
]
METHOD = """\
`make bench` runs these, and `make publish` writes this page; [GPU figures](benchmarks-gpu.md) are
apart. Contenders for a workload are timed in one run, on the same cores. A time is the
median of warm calls, to the end of the device's work; the first call in the process, with any
compiling, is given apart. A ratio is the fastest peer's time over accel's, so above 1 accel is
faster. OpenCV loops are timed on one thread and on all. Slow loops run over a part of the input,
and their time is scaled up. OpenCV's HOG is another variant, and a peer for speed only. On a shared
machine, times move by about a fifth between runs, and those of the MLP, ours and the peer's,
twofold from one second to the next."""
GPU_METHOD = """\
`make gpu-check` runs the main workloads, `make bench` all, and `make publish` writes this page. The
[method](benchmarks.md) is the same as on a CPU. Under `cupy` and `jax-cuda` the data is on the GPU
and stays there; "with transfer", it starts and ends as NumPy arrays. Peers run on this machine's
CPU, but for those named CuPy, which count only against data that is on the GPU. Python's lock
keeps a loop over OpenCV from gaining much on many threads; a pool of processes is not timed."""
QUICK = """\
Workloads marked † were run with `--quick`: they have fewer rounds, and their first calls may have
found compiled code on disk."""


def load(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def read(runs):
    workloads, notes = {}, {}
    for run in runs:
        rows = [b["extra_info"] | {"file": b["fullname"].split("::")[0]} for b in run["benchmarks"]]
        workloads |= by_workload(rows)
        notes |= run.get("notes", {})
    return workloads, notes


def cards(run):
    devices = [
        row["detail"] for row in run["machine_info"]["accel"]["backends"] if row["available"]
    ]
    return ", ".join(dict.fromkeys(d for d in devices if d.startswith("cuda")))


def describe(run):
    machine = run["machine_info"]
    versions = ", ".join(f"{k} {v}" for k, v in machine["accel"]["versions"].items())
    cpu, python, gpu = machine["cpu"], machine["python_version"], cards(run) or "no GPU"
    return f"{cpu['brand_raw']}, {cpu['count']} cores, {gpu}. Python {python}, {versions}."


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def timed(workload, name):
    return next((row for row in workload[0] if row["name"] == name), None)


def ratio(workload, name):
    row = timed(workload, name)
    peers = rivals(row, workload[1]) if row else []
    return peers[0]["warm"] / row["warm"] if peers else None


def places(workloads):
    return list(dict.fromkeys(row["name"] for ours, _ in workloads.values() for row in ours))


def comparison(workloads, others=True):
    names = sorted(places(workloads), key=lambda name: name != "numpy")
    rows = []
    for title, (ours, peers) in workloads.items():
        by_name, cells = {row["name"]: row for row in ours}, []
        for name in names:
            row, gain = by_name.get(name), ratio((ours, peers), name)
            text = (
                "" if row is None else f"{duration(row['warm'])} (first {duration(row['first'])})"
            )
            cells.append(text if gain is None else f"**{times(gain)}** {text}")
        theirs = "<br>".join(
            f"{p['name']} {duration(p['warm'])}" for p in peers[: None if others else 1]
        )
        rows.append([title + " †" * ours[0]["quick"], *cells, theirs])
    return table(["workload", *names, "peers" if others else "fastest peer"], rows)


def is_lost(workload, name):
    """Slower than the fastest peer; by more than 100 µs where that takes under a millisecond."""
    if (gain := ratio(workload, name)) is None:
        return False
    ours = timed(workload, name)["warm"]
    return ours > ours * gain + 1e-4 * (ours * gain < 1e-3)


def sweep_summary(sweep, main):
    gains = {name: [g for w in sweep.values() if (g := ratio(w, name))] for name in places(sweep)}
    means = " and ".join(
        f"{times(statistics.geometric_mean(g))} on {n}" for n, g in gains.items() if g
    )
    lost = {title: w for title, w in sweep.items() if is_lost(w, main)}
    text = (
        f"Over the {len(gains[main])} cells that have a peer, on inputs apart from the headline "
        f"workloads, the geometric mean of the ratios is {means}. In {len(lost)}, {main} is slower "
        "than the fastest peer, by over 100 µs where that takes under 1 ms."
    )
    return f"{text}\n\n{comparison(lost, others=False)}" if lost else text


def crossovers(ladder):
    """For each ladder of sizes and each backend, the size from which it stays ahead."""
    rows = []
    for prefix in dict.fromkeys(title.partition(":")[0] for title in ladder):
        steps = {t.partition(": ")[2]: w for t, w in ladder.items() if t.startswith(prefix)}
        for name in places(steps):
            gains = [ratio(w, name) for w in steps.values()]
            ahead = [size for k, size in enumerate(steps) if min(gains[k:]) >= 1]
            *_, before, last = (timed(w, name)["warm"] for w in steps.values())
            rows.append(
                [
                    prefix.removesuffix(" by size"),
                    name,
                    ahead[0] if ahead else "never",
                    f"{last / before:.1f}x",
                ]
            )
    return table(
        ["work", "backend", "beats the fastest peer from", "time of the last tenfold step"], rows
    )


def shares(workloads, limits, main):
    on_gpu = main != "numpy"
    rates = {row["name"]: row["amount"] / row["warm"] for row in limits if row["on_gpu"] == on_gpu}
    units = {name: "GFLOP/s" if "products" in name else "GB/s" for name in rates}
    measured = ", ".join(f"{name} {rate / 1e9:,.0f} {units[name]}" for name, rate in rates.items())

    def limit(name):
        return name if not on_gpu else "GPU memory" if "memory" in name else f"GPU {name}"

    rows = []
    for title, floor in FLOORS.items():
        if title in workloads and (row := timed(workloads[title], main)):
            least = sum(amount / rates[limit(name)] for name, amount in floor.items())
            bounds = ", ".join(dict.fromkeys(map(limit, floor)))
            rows.append([title, bounds, duration(least), f"{least / row['warm']:.0%}"])
    header = ["workload", "bound by", "least possible time", f"share reached by {main}"]
    return f"Measured: {measured}.\n\n{table(header, rows)}"


def chart(workloads, path):
    """Against peers on the CPU alone, so that the bars of one workload can be compared."""
    workloads = {t: (w[0], [p for p in w[1] if not p["on_gpu"]]) for t, w in workloads.items()}
    titles = [title for title in CHARTED if title in workloads and workloads[title][1]]
    figure = Figure(figsize=(9, 0.5 * len(titles) + 1.2), layout="constrained")
    axes = figure.subplots()
    names = [name for name in places({t: workloads[t] for t in titles}) if "," not in name]
    for k, name in enumerate(names):
        gains = {row: g for row, title in enumerate(titles) if (g := ratio(workloads[title], name))}
        at = [row + (k + 0.5) * 0.8 / len(names) - 0.4 for row in gains]
        bars = axes.barh(at, [g - 1 for g in gains.values()], 0.8 / len(names), left=1, label=name)
        axes.bar_label(bars, [times(gain) for gain in gains.values()], padding=3, fontsize=8)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(titles)), titles, fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(
        xlabel="speed, relative to the fastest peer on the CPU", ylim=(len(titles) - 0.5, -0.5)
    )
    axes.use_sticky_edges = False
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=len(names), frameon=False)
    figure.savefig(path, dpi=110)


def write_page(runs, stem, heading, method, main):
    """`main` is the place whose losses, and whose share of the machine's limits, are shown."""
    workloads, notes = read(runs)
    limits = workloads.pop("limit", ([], []))[1]
    workloads = {title: w for title, w in workloads.items() if w[0]}

    def from_files(word):
        return {title: w for title, w in workloads.items() if word in w[0][0]["file"]}

    sweep, ladder = from_files("sweep"), from_files("scaling")
    named = {t: w for t, w in workloads.items() if t not in sweep and t not in ladder}
    chart(workloads, DOCS / f"{stem}.png")
    sections = {
        "Workloads": comparison(named),
        "Memory and accuracy": notes and table(["what", "measured"], list(notes.items())),
        "Share of the machine's limits": limits and shares(workloads, limits, main),
        "Where each backend starts to win": ladder
        and f"{crossovers(ladder)}\n\n{comparison(ladder, False)}",
        "The sweep: cases that accel loses": sweep and sweep_summary(sweep, main),
        "The sweep: every cell": sweep and comparison(sweep, others=False),
    }
    parts = [f"# {heading}", f"![Speed relative to the fastest peer]({stem}.png)"]
    parts += [*dict.fromkeys(map(describe, runs)), method]
    parts += [QUICK] * any(ours[0]["quick"] for ours, _ in workloads.values())
    parts += [f"## {title}\n\n{text}" for title, text in sections.items() if text]
    (DOCS / f"{stem}.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def main(paths):
    runs = [load(path) for path in paths]
    if on_cpu := [run for run in runs if not cards(run)]:
        write_page(on_cpu, "benchmarks", "Benchmarks", METHOD, "numpy")
    if on_gpu := [run for run in runs if cards(run)]:
        write_page(on_gpu, "benchmarks-gpu", "Benchmarks on a GPU", GPU_METHOD, "cupy")


if __name__ == "__main__":
    main(sys.argv[1:])
