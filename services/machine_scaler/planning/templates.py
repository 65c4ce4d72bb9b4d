"""What a template gives a machine, and which of its changes reach one that exists."""

from shared.api import machines as api
from shared.api.machines import MachineSetSpec, MachineSettings
from shared.api.merging import changes_towards, replacing, with_user_metadata
from shared.api.objects import Obj, labels_of, name_of

TIMEOUTS = ("drainTimeout", "healthTimeout", "creationTimeout")


def meaning_of(set_or_deployment: Obj) -> tuple[str, str, str]:
    return MachineSettings.model_validate(set_or_deployment["spec"]["template"]["spec"]).meaning


def machine_metadata(machine_set: Obj, spec: MachineSetSpec) -> Obj:
    own = {**spec.selector.match_labels, api.SET_LABEL: name_of(machine_set)}
    if deployment := labels_of(machine_set).get(api.DEPLOYMENT_LABEL):
        own[api.DEPLOYMENT_LABEL] = deployment
    theirs = spec.template.metadata
    return with_user_metadata({"metadata": {"labels": own}}, theirs.labels, theirs.annotations)


def only(settings: Obj, fields: tuple[str, ...]) -> Obj:
    return {field: settings[field] for field in fields if field in settings}


def changes_in_place(machine: Obj, metadata: Obj, settings: Obj) -> Obj:
    fields = (*TIMEOUTS, "nodeTemplate")
    spec = replacing(only(machine["spec"], fields), only(settings, fields))
    return {**changes_towards(machine, metadata), **({"spec": spec} if spec else {})}
