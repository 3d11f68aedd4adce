"""Answers OpenFGA's Check over tuples in memory, and says why."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from hearth.governance.fga.language import Combined, Direct, Implied, Inherited, Model, Rule, leaves


class Fact(NamedTuple):
    """A relationship tuple, or the question whether one holds."""

    subject: str
    relation: str
    object: str

    def __str__(self) -> str:
        return f"{self.subject} is {self.relation} of {self.object}"


class Verdict(NamedTuple):
    question: Fact
    allowed: bool
    path: tuple[Fact, ...] = ()  # the tuples that allowed it
    missing: str = ""  # or what would have to be true

    def __bool__(self) -> bool:
        return self.allowed


def links_in(model: Model) -> list[str]:
    """The relations whose tuples lead to other objects, whoever is asking."""
    links = set()
    for relations in model.values():
        for name, rule in relations.items():
            for leaf in leaves(rule):
                if isinstance(leaf, Inherited):
                    links.add(leaf.link)
                elif isinstance(leaf, Direct) and any("#" in subject for subject in leaf.subjects):
                    links.add(name)
    return sorted(links)


def kind_of(name: str) -> str:
    return name.partition(":")[0]


def fits(model: Model, fact: Fact) -> bool:
    """OpenFGA ignores a stored tuple that the model does not allow, and refuses to write one."""
    rule = model.get(kind_of(fact.object), {}).get(fact.relation)
    name, mark, relation = fact.subject.partition("#")
    written = name if name.endswith(":*") else kind_of(name) + mark + relation
    return rule is not None and any(isinstance(leaf, Direct) and written in leaf.subjects for leaf in leaves(rule))


class Evaluator:
    def __init__(self, model: Model, facts: Iterable[Fact]) -> None:
        self._model = model
        self._subjects: dict[tuple[str, str], list[str]] = defaultdict(list)
        for fact in facts:
            if fits(model, fact):
                self._subjects[fact.object, fact.relation].append(fact.subject)

    def check(self, question: Fact) -> Verdict:
        rule = self._model.get(kind_of(question.object), {}).get(question.relation)
        return self._apply(rule, question) if rule else Verdict(question, False, missing=str(question))

    def _apply(self, rule: Rule, question: Fact) -> Verdict:
        who, _, what = question
        match rule:
            case Direct():
                return self._direct(question)
            case Implied(other):
                return _any(question, [self.check(Fact(who, other, what))])
            case Inherited(other, link):
                parents = self._subjects[what, link]
                ways = [self._through(Fact(parent, link, what), Fact(who, other, parent)) for parent in parents]
                return _any(question, ways or [Verdict(question, False, missing=f"{what} has a {link}")])
            case Combined("or", parts):
                return _any(question, (self._apply(part, question) for part in parts))
            case Combined("and", parts):
                verdicts = [self._apply(part, question) for part in parts]
                if all(verdicts):
                    return Verdict(question, True, tuple(dict.fromkeys(f for one in verdicts for f in one.path)))
                return Verdict(question, False, missing=_joined(" and ", [one for one in verdicts if not one]))
            case Combined(_, parts):
                base = self._apply(parts[0], question)
                if base and (bar := self._apply(parts[1], question)):
                    return Verdict(question, False, missing=f"it is not so that {bar.path[-1]}")
                return base

    def _direct(self, question: Fact) -> Verdict:
        who, relation, what = question
        for subject in self._subjects[what, relation]:
            fact, (group, _, role) = Fact(subject, relation, what), subject.partition("#")
            if subject in (who, f"{kind_of(who)}:*"):
                return Verdict(question, True, (fact,))
            if role and (verdict := self._through(fact, Fact(who, role, group))):
                return Verdict(question, True, verdict.path)
        rule = self._model[kind_of(what)][relation]
        is_flag = isinstance(rule, Direct) and all(subject.endswith(":*") for subject in rule.subjects)
        return Verdict(question, False, missing=f"{what} is {relation}" if is_flag else str(question))

    def _through(self, link: Fact, question: Fact) -> Verdict:
        verdict = self.check(question)
        return verdict._replace(path=(link, *verdict.path)) if verdict else verdict


def _any(question: Fact, ways: Iterable[Verdict]) -> Verdict:
    failed = []
    for verdict in ways:
        if verdict:
            return Verdict(question, True, verdict.path)
        failed.append(verdict)
    return Verdict(question, False, missing=_joined(" or ", failed))


def _joined(word: str, failed: list[Verdict]) -> str:
    wants = list(dict.fromkeys(verdict.missing for verdict in failed))
    other = " or " if word == " and " else " and "
    return word.join(f"({want})" if len(wants) > 1 and other in want else want for want in wants)
