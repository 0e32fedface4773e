"""Turn benchmark runs into docs/benchmarks.md, its chart, and a CSV file of every measurement.

    python -m benchmarks.publish RUN.json [LATER.json ...]

Runs on a machine with a GPU go to docs/benchmarks-gpu.md. A later file replaces each workload that
it repeats whole, so a ratio never spans two runs.
"""

import csv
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
    "least squares, 1,000,000 x 100 float64": {"float64 products": 1e6 * 100 * 101},
    "least squares, 20,000 x 1,000 float32": {"float32 products": 2e4 * 1000 * 1001},
    "least squares, 10,000,000 x 4 float64": {"reading memory": 1e7 * 5 * 8},
    "PCA, 1,000,000 x 100 float64": {"float64 products": 1e6 * 100 * 101},
    "PCA, 20,000 x 1,000 float32": {"float32 products": 2e4 * 1000 * 1001},
    "normal equation, 10,000,000 x 100": {"float64 products": 1e7 * 100 * 101},
    "MLP, 256 units, MNIST pixels, 5 epochs": {"float32 products": 3e5 * 256 * (784 * 4 + 10 * 6)},
}
CHARTED = [
    "HOG, 70,000 digits, 4 px cells",
    "Hu moments, 70,000 digits",
    "deskew, 70,000 digits",
    "shape features, 70,000 digits",
    "least squares, 1,000,000 x 100 float64",
    "logistic regression, 1,000,000 x 100 float64",
    "PCA, 6,000 x 5,000 float64",
    "naive Bayes, 1,000,000 x 100 float64",
    "mini-batch descent, 60,000 x 784, 5 epochs",
    "kernel classifier, MNIST's direction histograms, fit and predict",
]
# Each section of the page, and the files of its workloads.
SECTIONS = {
    "Image features": "features any_size regions",
    "Core models": "models",
    "Other fits": "least_squares many regression curves naive_bayes networks reading beyond",
    "Commands": "commands pictures study start_up",
}
METHOD = """\
`make bench` runs these, and `make publish` writes this page. [benchmarks.csv](benchmarks.csv)
has every contender and first call, and [GPU figures](benchmarks-gpu.md) are apart.

A bold ratio is the fastest peer's time over accel's, so above 1 accel is faster. Contenders are
timed in one run, on the same cores, and a time is the median of warm calls. Peers have their
default settings, also where those stop short of accel's accuracy. Loops over OpenCV run on one
thread, on all, and for the digits on a pool of processes. A slow loop runs over a part of the
input, and its time is scaled up at most a hundredfold. The HOGs of OpenCV and fasthog are other
variants, and peers for speed only. On a shared machine, times move by about a fifth between
runs."""
GPU_METHOD = """\
`make gpu-check` runs the main workloads, `make bench` all, and `make publish` writes this page. The
[method](benchmarks.md) is the same as on a CPU. Under `cupy` and `jax-cuda` the data is on the GPU
and stays there; "with transfer", it starts and ends as NumPy arrays. Peers run on this machine's
CPU, but for those named CuPy, which count only against data that is on the GPU."""
QUICK = "Workloads marked † were run with `--quick`, in fewer rounds."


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
    blas = "".join(f", {name}" for name in machine["accel"].get("blas", []))
    return f"{cpu['brand_raw']}, {cpu['count']} cores, {gpu}. Python {python}{blas}, {versions}."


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


def comparison(workloads, names):
    names, rows = [name for name in names if name in places(workloads)], []
    for title, (ours, peers) in workloads.items():
        cells = []
        for name in names:
            row, gain = timed((ours, peers), name), ratio((ours, peers), name)
            text = "" if row is None else duration(row["warm"])
            cells.append(text if gain is None else f"**{times(gain)}** {text}")
        theirs = "".join(f"{p['name']} {duration(p['warm'])}" for p in peers[:1])
        rows.append([title + " †" * ours[0]["quick"], *cells, theirs])
    return table(["workload", *names, "fastest peer"], rows)


def mean_ratio(workloads, name):
    gains = [gain for workload in workloads.values() if (gain := ratio(workload, name))]
    return f"{times(statistics.geometric_mean(gains))} over {len(gains)} workloads"


def is_lost(workload, name):
    """Slower than the fastest peer; by more than 100 µs where that takes under a millisecond."""
    if (gain := ratio(workload, name)) is None:
        return False
    ours = timed(workload, name)["warm"]
    return ours > ours * gain + 1e-4 * (ours * gain < 1e-3)


def sweep_summary(sweep, main):
    lost = {title: w for title, w in sweep.items() if is_lost(w, main)}
    return (
        "The sweep times each interface on small, large and awkward inputs. On "
        f"{main} the geometric mean is {mean_ratio(sweep, main)}. In these it is slower than the "
        f"fastest peer, by over 100 µs where that takes under 1 ms.\n\n{comparison(lost, [main])}"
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


def chart(workloads, names, path):
    """Against peers on the CPU alone, so that the bars of one workload can be compared."""
    workloads = {t: (w[0], [p for p in w[1] if not p["on_gpu"]]) for t, w in workloads.items()}
    titles = [title for title in CHARTED if title in workloads and workloads[title][1]]
    figure = Figure(figsize=(9, 0.5 * len(titles) + 1.2), layout="constrained")
    axes = figure.subplots()
    names = [name for name in names if name in places({t: workloads[t] for t in titles})]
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


def write_data(workloads, path):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["workload", "contender", "is_peer", "first_seconds", "warm_seconds"])
        for title, (ours, peers) in workloads.items():
            for row in ours + peers:
                seconds = (f"{row[key]:.3g}" for key in ("first", "warm"))
                writer.writerow([title, row["name"], int(row["peer"]), *seconds])


def write_page(runs, stem, heading, method, names):
    """`names` are the places that are shown; losses and limits are those of the first."""
    workloads, notes = read(runs)
    write_data(workloads, DOCS / f"{stem}.csv")
    limits, main = workloads.pop("limit", ([], []))[1], names[0]
    workloads = {title: w for title, w in workloads.items() if w[0]}

    def from_files(files):
        stems = tuple(f"test_{name}" for name in files.split())
        return {t: w for t, w in workloads.items() if Path(w[0][0]["file"]).stem.startswith(stems)}

    chart(workloads, names, DOCS / f"{stem}.png")
    sections = {}
    for title, files in SECTIONS.items():
        if some := from_files(files):
            mean = f"On {main}, the geometric mean is {mean_ratio(some, main)}."
            sections[title] = f"{comparison(some, names)}\n\n{mean}"
    sweep = from_files("sweep scaling")
    sections |= {
        "Where accel loses": sweep and sweep_summary(sweep, main),
        "Share of the machine's limits": limits and shares(workloads, limits, main),
        "Memory and accuracy": notes and table(["what", "measured"], list(notes.items())),
    }
    parts = [f"# {heading}", f"![Speed relative to the fastest peer]({stem}.png)"]
    parts += [method, *dict.fromkeys(map(describe, runs))]
    parts += [QUICK] * any(ours[0]["quick"] for ours, _ in workloads.values())
    parts += [f"## {title}\n\n{text}" for title, text in sections.items() if text]
    (DOCS / f"{stem}.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def main(paths):
    runs = [load(path) for path in paths]
    if on_cpu := [run for run in runs if not cards(run)]:
        write_page(on_cpu, "benchmarks", "Benchmarks", METHOD, ["numpy", "jax", "torch"])
    if on_gpu := [run for run in runs if cards(run)]:
        names = ["cupy", "cupy, with transfer", "jax-cuda", "torch-cuda", "numpy"]
        write_page(on_gpu, "benchmarks-gpu", "Benchmarks on a GPU", GPU_METHOD, names)


if __name__ == "__main__":
    main(sys.argv[1:])
