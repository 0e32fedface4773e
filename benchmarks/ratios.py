"""Benchmark results as ratios to the peers."""

from collections import defaultdict


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size * 0.9995:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def times(ratio):
    return f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.1f}x" if ratio >= 1 else f"{ratio:.2f}x"


def by_workload(results):
    """For each workload: accel's rows, and the peers' rows with the fastest first."""
    groups = defaultdict(lambda: ([], []))
    for row in results:
        groups[row["workload"]][row["peer"]].append(row)
    for _, peers in groups.values():
        peers.sort(key=lambda row: row["warm"])
    return dict(groups)


def rivals(row, peers):
    """A peer whose data is on the GPU already is no match for a call that starts on the host."""
    return [peer for peer in peers if row["on_gpu"] or not peer["on_gpu"]]


def ratio_table(results):
    lines = [f"{'':<38}{'first call':>11}{'warm':>11}"]
    for workload, (ours, peers) in by_workload(results).items():
        lines.append(workload)
        for row in ours + peers:
            matched = [] if row["peer"] else rivals(row, peers)
            ratios = [f"{times(p['warm'] / row['warm'])} {p['name']}" for p in matched]
            figures = f"{duration(row['first']):>11}{duration(row['warm']):>11}"
            lines.append(f"  {row['name']:<36}{figures}   {', '.join(ratios)}".rstrip())
    return "\n".join(lines)
