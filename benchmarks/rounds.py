"""Chooses a benchmark's parts, runs contenders in paired rounds, and prints each figure beside its target."""

import random
import sys
from statistics import median


def chosen(*groups):
    """Return the names of each group that the command line has, or all of the group if it has none."""
    words, known = sys.argv[1:], [name for group in groups for name in group]
    if unknown := set(words) - set(known):
        sys.exit(f"Unknown part {min(unknown)!r}. Choose from {', '.join(known)}.")
    return [[name for name in group if name in words] or list(group) for group in groups]


def interleaved(rounds, contenders, warm_up=1):
    """Each contender's result in each round. The order changes from round to round."""
    results, dice = {name: [] for name in contenders}, random.Random(1)
    for _ in range(warm_up + rounds):
        for name in dice.sample(list(contenders), len(contenders)):
            results[name].append(contenders[name]())
    return {name: values[warm_up:] for name, values in results.items()}


def verdict(is_met):
    return "met" if is_met else "MISSED"


def report(name, seconds, floor, targets=()):
    ratio = median(ours / theirs for ours, theirs in zip(seconds, floor, strict=True))
    verdicts = "".join(f"  {target}x {verdict(ratio <= target)}" for target in targets)
    ours, theirs = 1000 * median(seconds), 1000 * median(floor)
    print(f"{name:60} {ours:7.2f} ms  floor {theirs:7.2f} ms  {ratio:4.2f}x{verdicts}", flush=True)


def report_limit(name, value, unit, limit):
    print(f"{name:60} {value:7.2f} {unit}  limit {limit:.4g} {verdict(value <= limit)}", flush=True)
