"""Services as processes, each with the rights of its account in the chart."""

import json
from contextlib import contextmanager

import yaml

from services.lab.client import SERVICE_ACCOUNT, is_ready
from tests.support.labs import fresh_namespace
from tests.support.ship_chart import kubectl, render
from tests.support.waiting import eventually

ACCESS = (
    "ServiceAccount",
    "Role",
    "RoleBinding",
    "ClusterRole",
    "ClusterRoleBinding",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
)


def kubeconfig_of(lab, namespace, account, directory):
    path = f"/api/v1/namespaces/{namespace}/{SERVICE_ACCOUNT.plural}/{account}/token"
    config = yaml.safe_load(lab.kubeconfig.read_text())
    config["users"][0]["user"]["token"] = lab.kube.request("POST", path, {})["status"]["token"]
    (directory / account).write_text(json.dumps(config))
    return str(directory / account)


@contextmanager
def running_with_charts_rights(stack, services):
    """For the stack's namespace. It fails if Kubernetes has forbidden them anything."""
    lab = stack.lab
    with fresh_namespace(lab.kube) as home:
        access = render(home, namespaces=[stack.namespace]).of(*ACCESS)
        kubectl(lab, "create", "--filename=-", objects=access)
        try:
            for name in services:
                kubeconfig = kubeconfig_of(lab, home, f"ringkeeper-{name}", stack.directory)
                stack.start(name, env={"KUBECONFIG": kubeconfig}, wait=False)
            eventually(lambda: all(is_ready(each.port) for each in stack.running))
            yield
        finally:
            stack.kill()
            kubectl(lab, "delete", "--wait=false", "--filename=-", objects=access)
    assert [line for line in stack.logs().splitlines() if "is forbidden" in line] == []
