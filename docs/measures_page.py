"""The text of measures.md, from the registry of measures."""

import inspect

from searchjury.measures import binary, graded, incomplete, logged, order
from searchjury.measures.registry import ALIASES, DEFINITIONS
from searchjury.measures.trec_names import FAMILIES

HEAD = """\
# Measures

A measure is written as in ir_measures: `AP`, `nDCG@10`, `P(rel=2)@10`. Any measure of lists takes \
`@k`, which cuts the lists after rank k, and `judged_only=True`, which first removes the unjudged \
results. The figure for all queries is the mean, unless the table says otherwise. \
[evaluation.md](evaluation.md) says how to use them and add one. `make docs` writes this page.
"""
TREC = """
## trec_eval's names

Parameters follow a dot or an underscore: `P.5,10`, `ndcg_cut_10`, `ndcg.1=3,2=9`, `rbp.p=0.95`. \
`official`, `set` and `all_trec` name its sets, and `runid` and `relstring` are printed by \
`--format trec`. Preference and judgment-group measures are not offered.

| trec_eval | Here | Default cut-offs |
|---|---|---|
"""
SUMMARIES = {
    "mean": "",
    "sum": " Summed over the queries.",
    "geometric": " The geometric mean over the queries, each at least 0.00001.",
}


def one_line(text):
    return " ".join(text.split())


def section(module, header):
    title, _, text = module.__doc__.partition("\n")
    return (
        f"\n## {title}\n\n{one_line(text)}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|\n"
    )


def row(definition):
    required = {k for k, v in definition.parameters.items() if v is inspect.Parameter.empty}
    name = definition.name + {"cutoff": "@k", "recall": "@r"}[definition.at] * bool(required)
    names = [name, *(alias for alias, of in ALIASES.items() if of == definition.name)]
    parameters = [
        f"`{key}`" if default is None or key == "levels" else f"`{key}={default!r}`"
        for key, default in definition.parameters.items()
        if key != definition.at
    ]
    meaning = one_line(definition.formula.__doc__) + SUMMARIES[definition.summary]
    return f"| {', '.join(f'`{n}`' for n in names)} | {', '.join(parameters)} | {meaning} |\n"


def measures_page():
    page = HEAD
    for module in (binary, graded, incomplete, order):
        own = [d for d in DEFINITIONS.values() if d.formula.__module__ == module.__name__]
        page += section(module, ["Measure", "Parameters", "Formula"]) + "".join(map(row, own))
    page += section(logged, ["Measure", "Counts", "Meaning"])
    for name, kind in logged.LOG_MEASURES.items():
        page += f"| `{name}` | `{kind.counted}` / `{kind.among}` | {kind.meaning} |\n"
    page += TREC
    for family, (name, cutoffs) in FAMILIES.items():
        if name:
            page += (
                f"| `{family}` | `{name.format('x')}` | {(cutoffs or '').replace(',', ', ')} |\n"
            )
    return page
