"""Turns the results of a run into Markdown tables and a chart.

The name of a result says which table it belongs to:

- `NAME` is a column of the table that compares the systems.
- `NAME/BASE` is a variant, which is compared with `BASE/BASE`.
- `TABLE:ROW:COLUMN` is a cell of a table that has only Airside's figures.
"""

# By workload, and then by system.
Results = dict[str, dict[str, float]]

SYSTEMS = ["airside", "airside-1t", "pekko", "actix-1t", "actix-2t", "ractor", "kameo", "erlang", "erlang-tls", "erlang-pg", "erlang-pg-relay", "nats", "tokio", "tokio-1t", "quinn"]
ON_TWO_THREADS = ["pekko", "actix-2t", "ractor", "kameo", "erlang"]
ACTOR_SYSTEMS = ["actix-1t", *ON_TWO_THREADS]
TOPIC_PEERS = ["erlang-pg", "erlang-pg-relay", "nats"]
# The most that each cost may be.
CEILINGS = {"idle-bytes": 600, "idle-cpu-percent": 1}
# The least ratio of each variant to its base.
VARIANT_FLOORS = {"metrics-on/metrics-off": 0.85, "local-entity-ask/local-ask": 0.3}

# The workload, our system, the peers whose best counts, and the least ratio that is aimed at.
TARGETS = [
    ("tell", "airside", ACTOR_SYSTEMS, 2),
    ("ring", "airside", ACTOR_SYSTEMS, 1.5),
    ("pingpong", "airside", ON_TWO_THREADS, 1.4),
    ("ask", "airside", ON_TWO_THREADS, 1.25),
    ("spawn", "airside", ON_TWO_THREADS, 1.25),
    ("skynet", "airside", ON_TWO_THREADS, 1.25),
    ("big", "airside", ON_TWO_THREADS, 1.25),
    ("plain/plain", "airside", ["pekko"], 2),
    ("priority/plain", "airside", ["pekko"], 2),
    *[(f"{it}/plain", "airside", ["pekko"], 1.5) for it in ["round-robin", "random", "broadcast", "consistent-hashing", "pinned", "thread-pool"]],
    ("100-producers/plain", "airside", ["pekko"], 1.1),
    ("pingpong", "airside-1t", ["actix-1t"], 1),
    ("ask", "airside-1t", ["actix-1t"], 0.9),
    ("remote-tell", "airside", ["erlang-tls"], 5),
    ("remote-tell", "airside", ["erlang", "ractor"], 3),
    ("remote-tell", "airside", ["quinn"], 0.5),
    ("remote-p50-us", "airside", ["erlang-tls"], 1),
    ("topic-1", "airside", TOPIC_PEERS, 2),
    ("topic-1000", "airside", TOPIC_PEERS, 2),
]


def short(value: float) -> str:
    size, suffix = next(it for it in [(1e9, "G"), (1e6, "M"), (1e3, "k"), (1, "")] if value >= it[0] or not it[1])
    return f"{value / size:.3g}{suffix}"


def table(heads: list[str], rows: list[list[str]]) -> str:
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(heads, *rows)]
    lines = [heads, ["-" * width for width in widths], *rows]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def verdict(is_met: bool) -> str:
    return "met" if is_met else "missed"


def ratio_to_base(results: Results, variant: str) -> float:
    base = variant.split("/")[1]
    return results[variant]["airside"] / results[f"{base}/{base}"]["airside"]


def targets(results: Results) -> str:
    rows = []
    for workload, ours, peers, floor in TARGETS:
        row = results.get(workload, {})
        speed = {it: 1 / value if workload.endswith("-us") else value for it, value in row.items()}
        if best := max((it for it in peers if it in speed), key=speed.get, default=None):
            ratio = speed[ours] / speed[best]
            rows.append([workload.split("/")[0], f"{ours} / {best}", f"{ratio:.2f}×", f"{floor}×", verdict(ratio >= floor)])
    for variant, floor in VARIANT_FLOORS.items():
        if variant in results:
            ratio = ratio_to_base(results, variant)
            rows.append([*variant.split("/"), f"{ratio:.2f}×", f"{floor}×", verdict(ratio >= floor)])
    for cost, ceiling in CEILINGS.items():
        if cost in results:
            value = results[cost]["airside"]
            rows.append([cost, "", short(value), f"at most {ceiling}", verdict(value <= ceiling)])
    return table(["Workload", "Against", "Ratio", "Target", "Result"], rows)


def compared(results: Results) -> Results:
    """Returns the results that several systems have, without the variants."""
    return {name: row for name, row in results.items() if len(row) > 1 and "/" not in name}


def systems(results: Results) -> str:
    columns = compared(results)
    rows = [[it, *(short(row[it]) if it in row else "" for row in columns.values())] for it in SYSTEMS]
    return table(["System", *columns], [row for row in rows if any(row[1:])])


def variants(results: Results) -> str:
    rows = []
    for variant, row in results.items():
        if "/" in variant:
            name, base = variant.split("/")
            pekko = short(row["pekko"]) if "pekko" in row else ""
            rows.append([name, short(row["airside"]), f"{ratio_to_base(results, variant):.2f}× {base}", pekko])
    return table(["Variant", "Airside", "Ratio", "Pekko"], rows)


def single_figures(results: Results) -> str:
    """Returns the results that no other table has."""
    names = [it for it, row in results.items() if list(row) == ["airside"] and not {"/", ":"} & set(it) and it not in CEILINGS]
    return table(["Figure", "Airside"], [[it, short(results[it]["airside"])] for it in names])


def airside_tables(results: Results) -> list[str]:
    cells: dict[str, dict[str, dict[str, str]]] = {}
    for name, figures in results.items():
        if ":" in name:
            title, row, column = name.split(":")
            cells.setdefault(title, {}).setdefault(row, {})[column] = short(figures["airside"])
    printed = []
    for title, rows in cells.items():
        columns = next(iter(rows.values()))
        printed.append(table([title, *columns], [[name, *row.values()] for name, row in rows.items()]))
    return printed


def tables(results: Results) -> str:
    return "\n".join(filter(None, [systems(results), targets(results), variants(results), single_figures(results), *airside_tables(results)]))


def chart(results: Results) -> str:
    """A panel of bars for each workload, three to a row."""
    results = {name: row for name, row in compared(results).items() if not name.startswith("topic")}
    width, height, line, longest = 310, 226, 18, 150
    shapes = []
    for index, (workload, row) in enumerate(results.items()):
        left, top = 10 + index % 3 * width, 24 + index // 3 * height
        is_cost = workload.endswith(("-us", "-bytes"))
        unit = "less is better" if is_cost else "a second"
        shapes.append(f'<text x="{left}" y="{top}"><tspan font-weight="bold">{workload}</tspan>, {unit}</text>')
        for place, system in enumerate(sorted(row, key=row.get, reverse=not is_cost), 1):
            y, length = top + place * line, round(longest * row[system] / max(row.values()))
            colour = "#2563c9" if system.startswith("airside") else "#b4bcc7"
            shapes.append(f'<text x="{left}" y="{y}">{system}</text>')
            shapes.append(f'<rect x="{left + 72}" y="{y - 11}" width="{length}" height="13" fill="{colour}"/>')
            shapes.append(f'<text x="{left + 77 + length}" y="{y}">{short(row[system])}</text>')
    size = f'width="{3 * width}" height="{-(-len(results) // 3) * height}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n"])
