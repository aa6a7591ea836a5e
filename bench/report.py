"""Turns the measurements into a table, a verdict on each target, and a plot."""

from collections.abc import Iterator
from html import escape
from statistics import median

from bench.flow import THROTTLED_PER_KEY
from bench.rows import (
    LEAST_RATE_BESIDE_LIVE,
    LEAST_SHARE_OF_A_RATE,
    MOST_BYTES_OF_THE_RELEASE,
    MOST_HANDOVER_MS,
    MOST_KIB_PER_SOCKET,
    MOST_ROUND_TRIPS,
    ONE_GATEWAY,
    THROTTLED_PER_SECOND,
    Lead,
    Row,
    Sizes,
)

Figures = dict[str, float]
Results = dict[Row, dict[str, Figures | None]]
"""Each server's medians, or None where a round failed."""

_COLUMNS = {
    "rate": ("a second", ",.0f"),
    "p50_ms": ("p50 ms", ",.1f"),
    "p99_ms": ("p99 ms", ",.1f"),
    "cpu_us": ("server CPU µs each", ",.1f"),
    "memory_mib": ("server MiB", ",.0f"),
    "load_share": ("load generator, of a core", ".0%"),
}
_LEGEND = (
    "Rows with subscribers count deliveries, and their latency runs from sending a report to its delivery.\n"
    "A capped burst was cut short, and shows its rate until then. Server CPU leaves out PostgreSQL's.\n"
    "The latency of jobs is that of submitting one, and their load generator is Muster's Python client.\n"
    "The other queues' CPU and memory include their load's."
)


def medians(rounds: list[Figures | None]) -> Figures | None:
    if None in rounds:
        return None
    return {name: median(figures[name] for figures in rounds) for name in rounds[0]}


def _burdens(sizes: Sizes) -> dict[str, str]:
    """What each of these servers holds beyond what Muster's usual one does."""
    return {
        "muster-large": f"{sizes.large:,} workers",
        "muster-keyed": f"{sizes.keys:,} fairness keys",
        "muster-held": f"{sizes.keys * THROTTLED_PER_KEY:,} throttled tasks",
    }


def label(server: str, sizes: Sizes) -> str:
    return {
        "muster-sqlite": "Muster on SQLite",
        **{name: f"Muster, {burden}" for name, burden in _burdens(sizes).items()},
        "muster-stock": "Muster, stock executor",
        ONE_GATEWAY: "Muster on one gateway",
        "release": "the last release",
        "strawberry": "stock Strawberry",
        "graphile": "Graphile Worker",
        "pgqueuer": "pgqueuer",
    }.get(server, server.title())


def _table(head: list[str], lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, ["---"] * len(head), *lines])


def _measurements(results: Results, sizes: Sizes) -> Iterator[list[str]]:
    for row, servers in results.items():
        for place, (server, figures) in enumerate(servers.items()):
            cells = ["failed"] * len(_COLUMNS)
            if figures:
                cells = [
                    format(figures[name], style) if name in figures else ""
                    for name, (_, style) in _COLUMNS.items()
                ]
                cells[0] += " (capped)" if figures.get("capped") else ""
                if "submit_rate" in figures:
                    cells[0] += " ({submit_rate:,.0f} submitted, {work_rate:,.0f} done)".format(**figures)
                if "client_cpu_us" in figures:
                    cells[-1] += f" ({figures['client_cpu_us']:,.0f} µs each)"
                if "socket_kib" in figures:
                    cells[-2] += f" ({figures['socket_kib']:.1f} KiB a socket)"
            yield ["" if place else row.describe(sizes), label(server, sizes), *cells]


def _weight(ours: Figures) -> tuple[str, bool]:
    return f"{ours['socket_kib']:.1f} KiB", ours["socket_kib"] <= MOST_KIB_PER_SOCKET


def _kept(*both: Figures) -> tuple[str, bool]:
    shares = [each["kept"] for each in both]
    return "{:.0%}; on SQLite {:.0%}".format(*shares), min(shares) >= LEAST_RATE_BESIDE_LIVE


def _executed(*both: Figures) -> tuple[str, bool]:
    counts = [each["executions_per_interval"] for each in both]
    return "{:.2f}; on SQLite {:.2f}".format(*counts), max(counts) <= 1


def _handed_over(*both: Figures) -> tuple[str, bool]:
    medians = [each["p50_ms"] for each in both]
    return "{:.1f} ms; on SQLite {:.1f} ms".format(*medians), max(medians) <= MOST_HANDOVER_MS


def _stored(ours: Figures, released: Figures) -> tuple[str, bool]:
    sizes = [each["bytes_each"] for each in (ours, released)]
    ratio = sizes[0] / sizes[1]
    return "{:.2f} x: {:,.0f} against {:,.0f}".format(ratio, *sizes), ratio <= MOST_BYTES_OF_THE_RELEASE


def _reached(*both: Figures) -> tuple[str, bool]:
    shares = [each["rate"] / THROTTLED_PER_SECOND for each in both]
    return "{:.1%}; on SQLite {:.1%}".format(*shares), min(shares) >= LEAST_SHARE_OF_A_RATE


_SQLITE = ("muster-sqlite",)
_OWN_TARGETS = {
    "live": [
        (f"{LEAST_RATE_BESIDE_LIVE:.0%} of their rate just before", _SQLITE, _kept),
        ("one execution an interval at most", _SQLITE, _executed),
    ],
    "rate": [(f"{LEAST_SHARE_OF_A_RATE:.0%} of it", _SQLITE, _reached)],
    "handover": [(f"{MOST_HANDOVER_MS} ms at the median", _SQLITE, _handed_over)],
    "jobs": [(f"at most {MOST_BYTES_OF_THE_RELEASE} x the last release's bytes", ("release",), _stored)],
    "sockets": [(f"{MOST_KIB_PER_SOCKET} KiB each, nothing lost", (), _weight)],
}
"""By row: each target, the servers that it needs beside Muster, and its judge."""


def _verdict(is_met: bool, grade: str | None = None) -> str:
    prefix = f"{grade} " if grade else ""
    return f"{prefix}met" if is_met else f"**{prefix}missed**"


def _graded(target: str, grade: str | None) -> str:
    return f"as a goal, {target}" if grade == "goal" else target


def _round_trips(counts: Figures) -> Iterator[list[str]]:
    fewest, most = counts["fewest_round_trips"], counts["most_round_trips"]
    reached = f"{fewest} to {most}" if fewest < most else str(most)
    for grade, bound in MOST_ROUND_TRIPS.items():
        target = _graded(f"{bound} at most", grade)
        yield ["round trips in a lone commit", target, reached, _verdict(most <= bound, grade)]


def _lead(row: Row, lead: Lead, results: Results, sizes: Sizes) -> list[str]:
    ours = results[row].get("muster")
    rivals = [results[row].get(name) for name in lead.rivals]
    whose = " and ".join(label(name, sizes) for name in lead.rivals)
    target = _graded(f"{lead.times} x {whose}", lead.grade)
    if not (ours and all(rivals)):
        return [row.describe(sizes), target, "", "not measured"]
    ratio = ours["rate"] / max(rival["rate"] for rival in rivals)
    return [row.describe(sizes), target, f"{ratio:.2f} x", _verdict(ratio >= lead.times, lead.grade)]


def _targets(row: Row, results: Results, sizes: Sizes) -> Iterator[list[str]]:
    def verdict(target: str, needs: tuple[str, ...], judge) -> list[str]:
        figures = [results[row].get(name) for name in ("muster", *needs)]
        if not all(figures):
            return [row.describe(sizes), target, "", "not measured"]
        reached, is_met = judge(*figures)
        return [row.describe(sizes), target, reached, _verdict(is_met)]

    def slowdown(small: Figures, large: Figures) -> tuple[str, bool]:
        ratio = small["rate"] / large["rate"]
        return f"{ratio:.2f} x", ratio <= row.most_slowdown

    for target in _OWN_TARGETS.get(row.name, ()):
        yield verdict(*target)
    for lead in row.leads:
        yield _lead(row, lead, results, sizes)
    if "most_round_trips" in (ours := results[row].get("muster") or {}):
        yield from _round_trips(ours)
    for server, burden in _burdens(sizes).items():
        if server in row.servers:
            yield verdict(f"at most {row.most_slowdown} x as slow with {burden}", (server,), slowdown)


def markdown(results: Results, sizes: Sizes, conditions: str) -> str:
    head = ["work", "server", *(title for title, _ in _COLUMNS.values())]
    targets = [line for row in results for line in _targets(row, results, sizes)]
    measured = _table(head, list(_measurements(results, sizes)))
    judged = _table(["work", "must reach", "reached", "verdict"], targets)
    return f"{conditions}\n\n{measured}\n\n{_LEGEND}\n\n{judged}\n"


def plot(results: Results, sizes: Sizes) -> str:
    """A group of bars for each row, scaled to its fastest server."""
    shapes, y = [], 0
    for row, servers in results.items():
        rates = {server: figures["rate"] for server, figures in servers.items() if figures}
        y += 28
        shapes.append(f'<text x="10" y="{y}" font-weight="bold">{escape(row.describe(sizes))}</text>')
        for server, rate in rates.items():
            y += 18
            width = 400 * rate / max(rates.values())
            colour = "#1f6feb" if server.startswith("muster") and server != "muster-stock" else "#9aa4af"
            shapes += [
                f'<text x="190" y="{y}" text-anchor="end">{label(server, sizes)}</text>',
                f'<rect x="200" y="{y - 11}" width="{width:.1f}" height="14" fill="{colour}"/>',
                f'<text x="{206 + width:.1f}" y="{y}">{rate:,.0f}/s</text>',
            ]
    size = f'width="700" height="{y + 16}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
