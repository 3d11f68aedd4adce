"""Answers OpenFGA's Check over tuples in memory, and says why."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, islice, product
from typing import NamedTuple

from hearth.governance.fga.language import Combined, Direct, Implied, Inherited, Model, Rule, leaves

MOST_WAYS = 32  # that a denial keeps track of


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
    wants: tuple[tuple[Fact | str, ...], ...] = ()  # or the ways that it could be, each with all that it takes

    def __bool__(self) -> bool:
        return self.allowed

    @property
    def missing(self) -> list[str]:
        """The shortest ways, in words. Being present is only another way to be a member."""
        ways = [way for way in self.wants if not any(getattr(want, "relation", "") == "present" for want in way)]
        ways = list(dict.fromkeys(map(_once_each, ways or self.wants)))
        shortest = [way for way in ways if not any(set(other) < set(way) for other in ways)]
        return [" and ".join(map(str, way)) for way in sorted(shortest, key=len)]


def denial(question: Fact, want: Fact | str) -> Verdict:
    return Verdict(question, False, wants=((want,),))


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
        self._verdicts: dict[Fact, Verdict] = {}
        self._subjects: dict[tuple[str, str], list[str]] = defaultdict(list)
        for fact in facts:
            if fits(model, fact):
                self._subjects[fact.object, fact.relation].append(fact.subject)

    def check(self, question: Fact) -> Verdict:
        if question not in self._verdicts:
            rule = self._model.get(kind_of(question.object), {}).get(question.relation)
            self._verdicts[question] = self._apply(rule, question) if rule else denial(question, question)
        return self._verdicts[question]

    def _apply(self, rule: Rule, question: Fact) -> Verdict:
        who, _, what = question
        match rule:
            case Direct():
                return self._direct(question)
            case Implied(other):
                return Verdict(question, *self.check(Fact(who, other, what))[1:])
            case Inherited(other, link):
                parents = self._subjects[what, link]
                ways = [self._through(Fact(parent, link, what), Fact(who, other, parent)) for parent in parents]
                return _any(question, ways or [denial(question, f"{what} has a {link}")])
            case Combined("or", parts):
                return _any(question, (self._apply(part, question) for part in parts))
            case Combined("and", parts):
                verdicts = [self._apply(part, question) for part in parts]
                if all(verdicts):
                    return Verdict(question, True, _once_each(*(one.path for one in verdicts)))
                together = islice(product(*(one.wants for one in verdicts if not one)), MOST_WAYS)
                return Verdict(question, False, wants=tuple(_once_each(*way) for way in together))
            case Combined(_, parts):
                base = self._apply(parts[0], question)
                if bar := self._apply(parts[1], question):
                    lifted = f"it is no longer so that {bar.path[-1]}"
                    return Verdict(question, False, wants=tuple((*way, lifted) for way in base.wants or ((),)))
                return base._replace(question=question)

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
        return denial(question, Fact(f"{kind_of(who)}:*", relation, what) if is_flag else question)

    def _through(self, link: Fact, question: Fact) -> Verdict:
        verdict = self.check(question)
        return verdict._replace(path=(link, *verdict.path)) if verdict else verdict


def _any(question: Fact, ways: Iterable[Verdict]) -> Verdict:
    wants: tuple[tuple[Fact | str, ...], ...] = ()
    for verdict in ways:
        if verdict:
            return Verdict(question, True, verdict.path)
        wants = (wants + verdict.wants)[:MOST_WAYS]
    return Verdict(question, False, wants=wants)


def _once_each[Item](*groups: Iterable[Item]) -> tuple[Item, ...]:
    """Relations that rest on the same one would otherwise double what it takes at every step."""
    return tuple(dict.fromkeys(chain(*groups)))
