"""Writes small graph files by hand, as the Python interface would refuse to."""

import json

ROWS = "a,b,y\n" + "".join(f"{n % 7},{n % 5},{n % 3}.5\n" for n in range(40))
TABLE = {
    "type": "file",
    "path": "rows.csv",
    "task": "regression",
    "columns": [{"name": "y", "role": "target"}],
}


def scaling(name, **members):
    plain = {"type": "scaling", "name": name, "kind": "number", "mean": [0], "deviation": [1]}
    return plain | members


def fitted(*features):
    return {"task": "regression", "features": features, "targets": [scaling("y")]}


def node(name, kind, *parents, **settings):
    return {"name": name, "type": kind, "settings": settings, "parents": parents}


def scope(*nodes, **members):
    edges = [
        {"source": parent, "target": entry["name"], "port": port}
        for entry in nodes
        for port, parent in enumerate(entry["parents"])
    ]
    entries = [{key: entry[key] for key in entry if key != "parents"} for entry in nodes]
    return {"nodes": entries, "edges": edges, **members}


def model(*nodes, **sections):
    """A regression on ROWS, to whose prediction the mean of the last of `nodes` is added."""
    return scope(
        node("x", "Input", shape=["batch", 2], feed="features"),
        node("y", "Input", shape=["batch", 1], feed="target"),
        node("layer", "Dense", "x", units=1),
        *nodes,
        node("mean", "Mean", nodes[-1]["name"] if nodes else "layer"),
        node("sum", "Add", "layer", "mean"),
        node("loss", "MeanSquaredError", "sum", "y"),
        **{"data": TABLE, "preprocessing": fitted(scaling("a"), scaling("b"))} | sections,
    )


def subgraph(name, *nodes):
    last = nodes[-1]["name"] if nodes else "in"
    return scope(node("in", "Argument"), *nodes, node("out", "Output", last), name=name)


NEVER = subgraph("never", node("no", "Constant", value=False, dtype="bool"))


def tower(scopes, width, kind="Call"):
    """Each subgraph runs the one below it `width` times in a row."""

    def running(name, parent, below):
        if kind == "Call":
            return node(name, "Call", parent, subgraph=f"level {below}")
        return node(name, "While", parent, body=f"level {below}", cond="never", max_iterations=2)

    subgraphs = [NEVER, subgraph("level 0", node("tanh", "Tanh", "in"))]
    names = ["in", *(f"run {n}" for n in range(width))]
    for n in range(1, scopes):
        runs = (running(names[k + 1], names[k], n - 1) for k in range(width))
        subgraphs.append(subgraph(f"level {n}", *runs))
    return model(running("big", "layer", scopes - 1), subgraphs=subgraphs)


def text_of(sections):
    return json.dumps(
        {"format": "gradloom", "version": 1, **sections}, indent=1, ensure_ascii=False
    )


def write(folder, contents):
    (folder / "rows.csv").write_text(ROWS)
    path = folder / "model.json"
    path.write_bytes(contents if isinstance(contents, bytes) else text_of(contents).encode())
    return path
