"""Reads a model in OpenFGA's language, schema 1.1. Conditions, modules and recursive relations are refused."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from hearth.errors import HearthError

_NAME = r"[A-Za-z_][\w-]*"
_WORD = re.compile(r"\[[^\[\]]*\]|[\w-]+|\S")
_KEYWORDS = {"or", "and", "but", "not", "from", "with"}
# OpenFGA's own defaults, except for the parentheses. The evaluator recurses along those, and along a chain.
LONGEST_MODEL, MOST_TYPES, LONGEST_CHAIN, DEEPEST_PARENTHESES = 256_000, 100, 25, 8
Json = dict[str, Any]


class Unsupported(HearthError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"The policy model cannot be used: {cause}.", "Correct the file that HEARTH_POLICY_MODEL names."
        )


@dataclass(frozen=True)
class Direct:
    subjects: tuple[str, ...]  # as written: person, person:* or workspace#member


@dataclass(frozen=True)
class Implied:
    relation: str


@dataclass(frozen=True)
class Inherited:
    relation: str
    link: str


@dataclass(frozen=True)
class Combined:
    operator: str  # or, and, but not
    parts: tuple[Rule, ...]


Rule = Direct | Implied | Inherited | Combined
Model = dict[str, dict[str, Rule]]  # by type, then relation


def parse(source: str) -> Model:
    if len(source) > LONGEST_MODEL:
        raise Unsupported(f"it has more than {LONGEST_MODEL:,} characters")
    lines = [(number, re.sub(r"(^|\s)#.*", "", line).strip()) for number, line in enumerate(source.splitlines(), 1)]
    lines = [(number, " ".join(line.split())) for number, line in lines if line]
    if [line for _, line in lines[:2]] != ["model", "schema 1.1"]:
        raise Unsupported("it must start with `model` and `schema 1.1`")
    model: Model = {}
    relations: dict[str, Rule] | None = None
    for number, line in lines[2:]:
        try:
            if (found := re.fullmatch(f"type ({_NAME})", line)) and found[1] not in model:
                relations = model[found[1]] = {}
            elif (found := re.fullmatch(f"define ({_NAME}) ?:(.*)", line)) and relations is not None:
                if found[1] in relations:
                    raise ValueError(f"defines {found[1]} again")
                relations[found[1]] = _rule(deque([*_WORD.findall(found[2]), ""]))
            elif line != "relations":
                raise ValueError(f"starts with `{line.split()[0]}`, and is not a new type or relation")
        except (ValueError, IndexError) as error:
            cause = error if isinstance(error, ValueError) else "ends too soon"
            raise Unsupported(f"line {number} {cause}") from None
    if len(model) > MOST_TYPES:
        raise Unsupported(f"it has more than {MOST_TYPES} types")
    _check_references(model)
    return model


def _rule(words: deque[str], depth: int = 0) -> Rule:
    if depth > DEEPEST_PARENTHESES:
        raise ValueError(f"has parentheses more than {DEEPEST_PARENTHESES} deep")
    parts, operators = [_operand(words, depth)], set()
    while (word := words.popleft()) != (")" if depth else ""):
        operator = f"{word} {words.popleft()}" if word == "but" else word
        if operator not in ("or", "and", "but not"):
            raise ValueError(f"has `{operator}` where `or`, `and` or `but not` should be")
        operators.add(operator)
        parts.append(_operand(words, depth))
    if len(operators) > 1 or ("but not" in operators and len(parts) > 2):
        raise ValueError("needs parentheses")
    return Combined(operators.pop(), tuple(parts)) if operators else parts[0]


def _operand(words: deque[str], depth: int) -> Rule:
    word = words.popleft()
    if word == "(":
        return _rule(words, depth + 1)
    if word.startswith("["):
        subjects = tuple(dict.fromkeys(subject.strip() for subject in word[1:-1].split(",")))
        if not all(re.fullmatch(rf"{_NAME}(:\*|#{_NAME})?", subject) for subject in subjects):
            raise ValueError(f"has {word}, and hearth supports only types, wildcards and usersets, not conditions")
        return Direct(subjects)
    if word in _KEYWORDS or not re.fullmatch(_NAME, word):
        raise ValueError(f"has `{word}` where a relation should be")
    if words[0] != "from":
        return Implied(word)
    words.popleft()
    return Inherited(word, words.popleft())


def leaves(rule: Rule) -> Iterator[Direct | Implied | Inherited]:
    if isinstance(rule, Combined):
        for part in rule.parts:
            yield from leaves(part)
    else:
        yield rule


def _check_references(model: Model) -> None:
    needs = {
        (kind, name): [need for leaf in leaves(rule) for need in _needs(model, kind, leaf)]
        for kind, relations in model.items()
        for name, rule in relations.items()
    }
    for (kind, name), needed in needs.items():
        if sum(isinstance(leaf, Direct) for leaf in leaves(model[kind][name])) > 1:
            raise Unsupported(f"{kind}#{name} has more than one list of types")
        for other, relation in needed:
            if other not in model or (relation and relation not in model[other]):
                raise Unsupported(f"{kind}#{name} uses {f'{other}#{relation}'.rstrip('#')}, which is not defined")
    _check_chains(needs)


def _check_chains(needs: dict[tuple[str, str], list[tuple[str, str]]]) -> None:
    try:
        in_order = list(TopologicalSorter(needs).static_order())
    except CycleError as cycle:
        raise Unsupported(f"{'#'.join(cycle.args[1][0])} is recursive, which hearth does not support") from None
    lengths: dict[tuple[str, str], int] = {}
    for relation in in_order:
        lengths[relation] = max((lengths[need] + 1 for need in needs.get(relation, ())), default=0)
        if lengths[relation] > LONGEST_CHAIN:
            raise Unsupported(f"{'#'.join(relation)} begins a chain of more than {LONGEST_CHAIN} relations")


def _needs(model: Model, kind: str, leaf: Direct | Implied | Inherited) -> list[tuple[str, str]]:
    match leaf:
        case Direct(subjects):
            return [subject.removesuffix(":*").partition("#")[::2] for subject in subjects]
        case Implied(relation):
            return [(kind, relation)]
        case Inherited(relation, link):
            rule = model[kind].get(link)
            if not isinstance(rule, Direct) or not set(rule.subjects) <= model.keys():
                raise Unsupported(f"{kind}#{link} follows `from`, so it must be a plain list of types")
            having = [(other, relation) for other in rule.subjects if relation in model[other]]
            return having or [(rule.subjects[0], relation)]


def as_json(model: Model) -> Json:
    """As OpenFGA's API takes it."""
    definitions = []
    for kind, relations in model.items():
        allowed = {name: {"directly_related_user_types": _types_json(rule)} for name, rule in relations.items()}
        rules = {name: _rule_json(rule) for name, rule in relations.items()}
        definitions.append({"type": kind} | ({"relations": rules, "metadata": {"relations": allowed}} if rules else {}))
    return {"schema_version": "1.1", "type_definitions": definitions}


def _types_json(rule: Rule) -> list[Json]:
    types: list[Json] = []
    for subject in (subject for leaf in leaves(rule) if isinstance(leaf, Direct) for subject in leaf.subjects):
        kind, _, relation = subject.removesuffix(":*").partition("#")
        more: Json = {"relation": relation} if relation else {"wildcard": {}} if subject.endswith(":*") else {}
        types.append({"type": kind, **more})
    return types


def _rule_json(rule: Rule) -> Json:
    match rule:
        case Direct():
            return {"this": {}}
        case Implied(relation):
            return {"computedUserset": {"relation": relation}}
        case Inherited(relation, link):
            return {"tupleToUserset": {"tupleset": {"relation": link}, "computedUserset": {"relation": relation}}}
        case Combined(operator, parts):
            children = [_rule_json(part) for part in parts]
            if operator == "but not":
                return {"difference": {"base": children[0], "subtract": children[1]}}
            return {"union" if operator == "or" else "intersection": {"child": children}}
