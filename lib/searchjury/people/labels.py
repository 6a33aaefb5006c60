"""A few words for each group that tell it from the name's other groups."""

from collections import Counter, defaultdict
from collections.abc import Mapping

_KIND_WEIGHTS = {"phrase": 1.0, "city": 1.0, "host": 0.02, "word": 0.01}
_NOTHING = "no details"


def label_groups(
    groups: list[int], marks: list[list[str]], rarities: Mapping[str, float]
) -> dict[int, str]:
    """Return a distinct label for each group, such as "Brigham Young, Provo UT".

    `marks` are each citation's items, within a kind the nearest to the name first. The best of a
    group's is near the name on many of its pages, on few others, and rare under other names.
    """
    everywhere, weights = Counter[str](), defaultdict[int, dict[str, float]](dict)
    for group, items in zip(groups, marks, strict=True):
        places = Counter[str]()
        for item in items:
            kind = item.partition(":")[0]
            places[kind] += 1
            weight = _KIND_WEIGHTS[kind] / (3 + places[kind])
            weights[group][item] = weights[group].get(item, 0) + weight
    holders = Counter(
        (group, item) for group, items in zip(groups, marks, strict=True) for item in items
    )
    everywhere.update(item for items in marks for item in items)

    labels, used = {}, Counter[str]()
    for group, size in Counter(groups).most_common():
        scores = {
            item: weight * (holders[group, item] / everywhere[item] * rarities[item]) ** 2
            for item, weight in weights[group].items()
        }
        best = sorted(scores, key=scores.__getitem__, reverse=True)
        # A city is named only if a tenth of the pages have it.
        cities = [i for i in best if i.startswith("city:") and 10 * holders[group, i] >= size]
        label = _compose([item for item in best if not item.startswith("city:")], cities)
        used[label] += 1
        labels[group] = label if used[label] == 1 else f"{label} ({used[label]})"
    return labels


def _compose(best: list[str], cities: list[str]) -> str:
    """Return the best item, then the best city or else the next item that repeats no word."""
    values = [item.partition(":")[2] for item in [*best[:1], *cities[:1], *best[1:]]]
    if not values:
        return _NOTHING
    words = set(values[0].casefold().split())
    second = next((v for v in values[1:] if words.isdisjoint(v.casefold().split())), None)
    return values[0] if second is None else f"{values[0]}, {second}"
