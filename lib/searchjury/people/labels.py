"""A few words for each group that tell it from the name's other groups."""

from collections import Counter, defaultdict
from typing import NamedTuple

_KIND_WEIGHTS = {"phrase": 1.0, "city": 1.0, "host": 0.02, "word": 0.01}
_CITY_SHARE = 0.1
"""A city is named only if this share of the group's pages have it."""


class Mark(NamedTuple):
    """An item that may go into a label, with its rarity under other names."""

    kind: str
    value: str
    rarity: float


def label_groups(groups: list[int], marks: list[list[Mark]]) -> dict[int, str]:
    """Return a distinct label for each group, such as "Brigham Young, Provo UT".

    `marks` are each citation's, within a kind the nearest to the name first. The best of a
    group's is near the name on many of its pages, on few others, and rare under other names.
    """
    weights = defaultdict[int, defaultdict[Mark, list[float]]](lambda: defaultdict(list))
    for group, own in zip(groups, marks, strict=True):
        places = dict.fromkeys(_KIND_WEIGHTS, 0)
        for mark in own:
            places[mark.kind] += 1
            weights[group][mark].append(_KIND_WEIGHTS[mark.kind] / (3 + places[mark.kind]))
    everywhere = Counter(mark for own in marks for mark in own)

    labels, used = {}, Counter[str]()
    for group, size in Counter(groups).most_common():
        scores = {
            mark: sum(each) * (len(each) / everywhere[mark] * mark.rarity) ** 2
            for mark, each in weights[group].items()
            if mark.kind != "city" or len(each) >= _CITY_SHARE * size
        }
        label = _compose(sorted(scores, key=scores.__getitem__, reverse=True))
        used[label] += 1
        labels[group] = label if used[label] == 1 else f"{label} ({used[label]})"
    return labels


def _compose(best: list[Mark]) -> str:
    """Return the best mark, then the best city or else the next mark that repeats no word."""
    cities = [mark.value for mark in best if mark.kind == "city"]
    others = [mark.value for mark in best if mark.kind != "city"]
    first, *rest = [*others[:1], *cities[:1], *others[1:]] or ["no details"]
    words = set(first.casefold().split())
    second = next((value for value in rest if words.isdisjoint(value.casefold().split())), None)
    return first if second is None else f"{first}, {second}"
