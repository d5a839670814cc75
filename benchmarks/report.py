"""Turns the results of a run into Markdown tables and a chart."""

# By workload, and then by system.
Results = dict[str, dict[str, float]]

SYSTEMS = ["airside", "airside-1t", "actix-1t", "actix-2t", "ractor", "kameo", "erlang", "erlang-tls", "erlang-pg", "erlang-pg-relay", "nats", "tokio", "tokio-1t", "quinn"]
ON_TWO_THREADS = ["actix-2t", "ractor", "kameo", "erlang"]
ACTOR_SYSTEMS = ["actix-1t", *ON_TWO_THREADS]
TOPIC_PEERS = ["erlang-pg", "erlang-pg-relay", "nats"]
MOST_IDLE_BYTES = 600

# The workload, our system, the peers whose best counts, and the least ratio that is aimed at.
TARGETS = [
    ("tell", "airside", ACTOR_SYSTEMS, 2),
    ("ring", "airside", ACTOR_SYSTEMS, 1.5),
    ("pingpong", "airside", ON_TWO_THREADS, 1.4),
    ("ask", "airside", ON_TWO_THREADS, 1.25),
    ("spawn", "airside", ON_TWO_THREADS, 1.25),
    ("pingpong", "airside-1t", ["actix-1t"], 1),
    ("ask", "airside-1t", ["actix-1t"], 0.9),
    ("remote-tell", "airside", ["erlang-tls"], 5),
    ("remote-tell", "airside", ["erlang", "ractor"], 3),
    ("remote-tell", "airside", ["quinn"], 0.4),
    ("remote-p50-us", "airside", ["erlang-tls"], 1),
    ("topic-1", "airside", TOPIC_PEERS, 2),
    ("topic-1000", "airside", TOPIC_PEERS, 2),
]


def short(value: float) -> str:
    size, suffix = next(it for it in [(1e9, "G"), (1e6, "M"), (1e3, "k"), (1, "")] if value >= it[0] or not it[1])
    return f"{value / size:.3g}{suffix}"


def table(heads: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(heads, *rows)]
    lines = [heads, ["-" * width for width in widths], *rows]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def targets(results: Results) -> list[list[str]]:
    rows = []
    for workload, ours, peers, floor in TARGETS:
        row = results.get(workload, {})
        speed = {it: 1 / value if workload.endswith("-us") else value for it, value in row.items()}
        if best := max((it for it in peers if it in speed), key=speed.get, default=None):
            ratio = speed[ours] / speed[best]
            rows.append([workload, f"{ours} / {best}", f"{ratio:.2f}×", f"{floor}×", "met" if ratio >= floor else "missed"])
    if size := results.get("idle-bytes", {}).get("airside"):
        verdict = "met" if size <= MOST_IDLE_BYTES else "missed"
        rows.append(["idle-bytes", "airside", f"{size:.0f}", str(MOST_IDLE_BYTES), verdict])
    return rows


def tables(results: Results, extras: dict[str, float]) -> str:
    """An extra is called NAME/BASE, and is compared with BASE/BASE."""
    figures = [[it, *(short(row[it]) if it in row else "" for row in results.values())] for it in SYSTEMS]
    ratios = []
    for key, value in extras.items():
        name, base = key.split("/")
        ratios.append([name, short(value), f"{value / extras[f'{base}/{base}']:.2f}× {base}"])
    parts = [
        (["System", *results], [row for row in figures if any(row[1:])]),
        (["Workload", "Against the best peer", "Ratio", "Target", "Result"], targets(results)),
        (["Airside against itself", "Figure", "Ratio"], ratios),
    ]
    return "\n".join(table(heads, rows) for heads, rows in parts if rows)


def chart(results: Results) -> str:
    """A panel of bars for each workload, three to a row."""
    width, height, line, longest = 310, 190, 18, 150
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
