"""What the command shows before it asks. Pure."""

from collections.abc import Iterator

from services.cli.adoption.plan import Plan, Stage
from shared.api.objects import name_of
from shared.api.phrases import count, listed


def lines(plan: Plan) -> Iterator[str]:
    cassandra, source = plan.manifest["spec"]["cassandra"], f"{plan.kind} {listed(plan.sources)}"
    ring = (
        f"Ring {cassandra['clusterName']!r}, with {count(len(plan.members), 'member')} of "
        f"Cassandra {cassandra['version']},"
    )
    if plan.stage is Stage.RETURNING:
        yield f"{ring} goes back to {source}."
        yield from _numbered(_returning(plan))
        return
    yield f"{ring} becomes K8ssandra {plan.cluster}."
    yield from _numbered(_moving(plan, source))
    yield from (f"Note: {each}" for each in plan.notes)


def _numbered(steps: Iterator[str]) -> Iterator[str]:
    return (f"{number:>3}. {each}" for number, each in enumerate(steps, 1))


def _moving(plan: Plan, source: str) -> Iterator[str]:
    yield f"Set {count(len(plan.members), 'volume')} to Retain, so that no deletion erases one."
    if plan.login:
        copy = f", by copying it to {plan.copied_secret}" if plan.copied_secret else ""
        yield f"Keep the login in Secret {plan.login.secret}{copy}."
    budgets = f", and delete budget {listed(map(name_of, plan.budgets))}" if plan.budgets else ""
    yield f"Stop all evictions until the end{budgets}."
    yield f"Create K8ssandra {plan.cluster}, without pods."
    if plan.datacenters:
        yield f"Hold cass-operator off {listed(plan.datacenters)}. Ringkeeper restarts its pods."
    for each in plan.members:
        yield (
            f"With every member up, stop {each.pod}, and start a pod in rack {each.rack} of "
            f"{each.datacenter} on its volume."
        )
    if plan.services:
        yield f"Keep Service {listed(plan.services, most=16)}."
    yield f"Delete {source} and its emptied claims. Until this step, --take-back undoes it all."


def _returning(plan: Plan) -> Iterator[str]:
    yield "Stop each member that has moved, in turn, and start its old pod on its volume."
    yield f"Delete K8ssandra {plan.cluster}, with its record and Secrets."
    if plan.datacenters:
        yield f"Let cass-operator manage {listed(plan.datacenters)} again."
    yield "Put back the budgets and the volumes' reclaim policies."
