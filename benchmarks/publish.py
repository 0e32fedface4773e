"""Turn benchmark runs into docs/benchmarks.md and its chart.

    python -m benchmarks.publish RUN.json [LATER.json ...]

A later file replaces each workload that it repeats whole, so a ratio never spans two runs.
"""

import json
import statistics
import sys
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.ratios import by_workload, duration, times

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
`make bench` runs these, and `make publish` writes this page. Contenders for a workload are timed in
one run, on the same cores. A time is the median of warm calls, to the end of the device's work; the
first call in the process, with any compiling, is given apart. A ratio is the fastest peer's time
over accel's, so above 1 accel is faster. OpenCV loops are timed on one thread and on all. Slow
loops run over a part of the input, and their time is scaled up. OpenCV's HOG is another variant,
and a peer for speed only. On a shared machine, times move by about a fifth between runs, and
those of the MLP, ours and the peer's, by half."""


def read(paths):
    workloads, notes, machines = {}, {}, []
    for path in paths:
        run = json.loads(Path(path).read_text(encoding="utf-8"))
        rows = [b["extra_info"] | {"file": b["fullname"].split("::")[0]} for b in run["benchmarks"]]
        workloads |= by_workload(rows)
        notes |= run.get("notes", {})
        machines.append(describe(run["machine_info"]))
    return workloads, notes, list(dict.fromkeys(machines))


def describe(machine):
    devices = [row["detail"] for row in machine["accel"]["backends"] if row["available"]]
    cards = ", ".join(dict.fromkeys(d for d in devices if d.startswith("cuda"))) or "no GPU"
    versions = ", ".join(f"{k} {v}" for k, v in machine["accel"]["versions"].items())
    cpu, python = machine["cpu"], machine["python_version"]
    return f"{cpu['brand_raw']}, {cpu['count']} cores, {cards}. Python {python}, {versions}."


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def ratio(workload, name="numpy"):
    ours, peers = workload
    return next((peers[0]["warm"] / r["warm"] for r in ours if r["name"] == name and peers), None)


def comparison(workloads, others=True):
    names = list(dict.fromkeys(row["name"] for ours, _ in workloads.values() for row in ours))
    names.sort(key=lambda name: name != "numpy")
    rows = []
    for title, (ours, peers) in workloads.items():
        by_name, cells = {row["name"]: row for row in ours}, []
        for name in names:
            row, gain = by_name.get(name), ratio((ours, peers), name)
            text = (
                "" if row is None else f"{duration(row['warm'])} (first {duration(row['first'])})"
            )
            cells.append(text if gain is None else f"**{times(gain)}** {text}")
        rivals = "<br>".join(
            f"{p['name']} {duration(p['warm'])}" for p in peers[: None if others else 1]
        )
        rows.append([title, *cells, rivals])
    return table(["workload", *names, "peers" if others else "fastest peer"], rows)


def is_lost(workload):
    """Slower than the fastest peer; by more than 100 µs where that takes under a millisecond."""
    best, gain = workload[1][0]["warm"], ratio(workload)
    return best / gain > best + 1e-4 * (best < 1e-3)


def sweep_summary(sweep):
    gains = {
        name: [g for w in sweep.values() if (g := ratio(w, name))] for name in ("numpy", "jax")
    }
    means = " and ".join(
        f"{times(statistics.geometric_mean(g))} on {n}" for n, g in gains.items() if g
    )
    lost = {title: w for title, w in sweep.items() if is_lost(w)}
    text = (
        f"Over {len(sweep)} cells of inputs apart from the headline workloads, the geometric mean "
        f"of the ratios is {means}. The default backend loses {len(lost)}: it is slower than the "
        "fastest peer, by over 100 µs where that takes under 1 ms."
    )
    return f"{text}\n\n{comparison(lost, others=False)}" if lost else text


def crossovers(ladder):
    """For each ladder of sizes and each backend, the size from which it stays ahead."""
    rows = []
    for prefix in dict.fromkeys(title.partition(":")[0] for title in ladder):
        steps = {t.partition(": ")[2]: w for t, w in ladder.items() if t.startswith(prefix)}
        for name in dict.fromkeys(row["name"] for ours, _ in steps.values() for row in ours):
            gains = [ratio(w, name) for w in steps.values()]
            ahead = [size for k, size in enumerate(steps) if min(gains[k:]) >= 1]
            *_, before, last = (
                w[1][0]["warm"] / g for w, g in zip(steps.values(), gains, strict=True)
            )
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


def shares(workloads, limits):
    rates = {row["name"]: row["amount"] / row["warm"] for row in limits}
    units = {name: "GFLOP/s" if "products" in name else "GB/s" for name in rates}
    measured = ", ".join(f"{name} {rate / 1e9:.0f} {units[name]}" for name, rate in rates.items())
    rows = []
    for title, floor in FLOORS.items():
        for row in (r for r in workloads.get(title, [[]])[0] if r["name"] == "numpy"):
            least = sum(amount / rates[name] for name, amount in floor.items())
            rows.append([title, ", ".join(floor), duration(least), f"{least / row['warm']:.0%}"])
    header = ["workload", "bound by", "least possible time", "share reached"]
    return f"Measured: {measured}.\n\n{table(header, rows)}"


def chart(workloads):
    titles = [title for title in CHARTED if title in workloads]
    figure = Figure(figsize=(9, 0.42 * len(titles) + 1.2), layout="constrained")
    axes = figure.subplots()
    names = dict.fromkeys(
        r["name"] for t in titles for r in workloads[t][0] if "," not in r["name"]
    )
    for k, name in enumerate(names):
        gains = [ratio(workloads[title], name) or 1 for title in titles]
        at = [row + (k + 0.5) * 0.8 / len(names) - 0.4 for row in range(len(titles))]
        bars = axes.barh(at, [gain - 1 for gain in gains], 0.8 / len(names), left=1, label=name)
        axes.bar_label(bars, [times(gain) for gain in gains], padding=3, fontsize=8)
    axes.set_xscale("log")
    axes.set_xticks([0.3, 1, 3, 10, 30], ["0.3x", "1x", "3x", "10x", "30x"], minor=False)
    axes.set_yticks(range(len(titles)), titles, fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xlabel="speed, relative to the fastest peer", ylim=(len(titles) - 0.5, -0.5))
    axes.use_sticky_edges = False
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=len(names), frameon=False)
    figure.savefig(DOCS / "benchmarks.png", dpi=110)


def main(paths):
    workloads, notes, machines = read(paths)
    limits = workloads.pop("limit", ([], []))[1]
    workloads = {title: w for title, w in workloads.items() if w[0]}

    def from_files(word):
        return {title: w for title, w in workloads.items() if word in w[0][0]["file"]}

    sweep, ladder = from_files("sweep"), from_files("scaling")
    named = {t: w for t, w in workloads.items() if t not in sweep and t not in ladder}
    chart(workloads)
    sections = {
        "Workloads": comparison(named),
        "Memory and accuracy": notes and table(["what", "measured"], list(notes.items())),
        "Share of the machine's limits": limits and shares(workloads, limits),
        "Where each backend starts to win": ladder
        and f"{crossovers(ladder)}\n\n{comparison(ladder, False)}",
        "The sweep: cases that accel loses": sweep and sweep_summary(sweep),
        "The sweep: every cell": sweep and comparison(sweep, others=False),
    }
    parts = [
        "# Benchmarks",
        "![Speed relative to the fastest peer](benchmarks.png)",
        *machines,
        METHOD,
    ]
    parts += [f"## {title}\n\n{text}" for title, text in sections.items() if text]
    (DOCS / "benchmarks.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
