"""Cassandra pods made by hand, for testing the simulator without the controller."""

import asyncio
import itertools
import secrets

import aiohttp

from services.cassandra.clients.logins import try_login
from services.cassandra.clients.management import Management
from shared.api import kinds, node
from shared.api.node import NodeSettings, Permit, StartMode
from shared.api.objects import has_condition
from shared.cql.client import connect
from shared.cql.credentials import Credentials
from tests.support.waiting import eventually

MANAGEMENT = Credentials("ringkeeper", secrets.token_hex(8))
LABELS = {"app": "handmade"}


class Handmade:
    def __init__(self, kube, namespace):
        self.kube, self.namespace = kube, namespace
        self._permits = itertools.count()
        headless = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": LABELS}
        self._create(kinds.SERVICE, "ring", spec=headless)
        self._create(kinds.CONFIG_MAP, "seeds", data={node.SEEDS_KEY: "c0.ring,c1.ring"})
        self.add_secret("management")

    def add_secret(self, name):
        login = {"username": MANAGEMENT.username, "password": MANAGEMENT.password}
        self._create(kinds.SECRET, name, stringData=login)

    def add(self, name, image="cassandra:5.0.6", secret="management", on=None, **settings):
        if not self.kube.find(kinds.CLAIM, f"data-{name}", self.namespace):
            size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
            self._create(kinds.CLAIM, f"data-{name}", spec=size)
        defaults = {"cluster_name": "Test", "datacenter": "dc1", "rack": "r1", "version": "5.0.6"}
        defaults |= {"auth": True, "heap_mib": 512, "num_tokens": 4}
        variable = NodeSettings(**defaults | settings).model_dump_json(by_alias=True)
        init = {"name": node.INIT_CONTAINER, "image": "ringkeeper"}
        spec = {
            "hostname": name,
            "subdomain": "ring",
            "nodeSelector": {"kubernetes.io/hostname": on} if on else {},
            "tolerations": [{"key": "reserved", "operator": "Exists"}] if on else [],
            "initContainers": [
                init | {"env": [{"name": node.SETTINGS_VARIABLE, "value": variable}]}
            ],
            "containers": [{"name": node.CONTAINER, "image": image}],
            "volumes": [
                {"name": node.DATA_VOLUME, "persistentVolumeClaim": {"claimName": f"data-{name}"}},
                {"name": node.SEEDS_VOLUME, "configMap": {"name": "seeds"}},
                {"name": node.MANAGEMENT_VOLUME, "secret": {"secretName": secret}},
            ],
        }
        marks = {node.POD_FORMAT: str(node.CURRENT_POD_FORMAT)}
        pod = {"metadata": {"name": name, "labels": LABELS, "annotations": marks}, "spec": spec}
        self.kube.create(kinds.POD, pod, self.namespace)

    def permit(self, name, mode, seeds=("c0",), **details):
        permit = Permit(
            id=f"p{next(self._permits)}",
            pod_uid=self.pod(name)["metadata"]["uid"],
            mode=mode,
            seeds=tuple(f"{seed}.ring" for seed in seeds),
            **details,
        )
        patch = {"metadata": {"annotations": {node.PERMIT: permit.encode()}}}
        self.kube.patch(kinds.POD, name, patch, self.namespace)

    def form(self, count, **settings):
        names = [f"c{index}" for index in range(count)]
        for name in names:
            self.add(name, **settings)
        step = 2**64 // (4 * count)
        for index, name in enumerate(names):
            tokens = tuple(-(2**63) + (turn * count + index) * step for turn in range(4))
            self.permit(name, StartMode.FORM, names, tokens=tokens)
        for name in names:
            self.await_ready(name)

    def remove(self, name):
        self.kube.delete(kinds.POD, name, self.namespace)
        eventually(lambda: not self.kube.find(kinds.POD, name, self.namespace))

    def pod(self, name):
        return self.kube.get(kinds.POD, name, self.namespace)

    def container(self, name):
        return self.pod(name)["status"]["containerStatuses"][0]

    def address(self, name):
        return eventually(lambda: self.pod(name)["status"]["podIP"])

    def is_ready(self, name):
        return has_condition(self.pod(name), "Ready")

    def await_ready(self, name):
        eventually(lambda: self.is_ready(name))

    def manage(self, name, call, credentials=MANAGEMENT):
        """Run `call(management)` to its end."""

        async def run(address):
            async with aiohttp.ClientSession() as session:
                return await call(Management(session, address, node.MANAGEMENT_PORT, credentials))

        return asyncio.run(run(self.address(name)))

    def view(self, name):
        return self.manage(name, Management.view)

    def work(self, name, work):
        self.manage(name, lambda management: management.run(work))

    def cql(self, name, credentials, call):
        async def run(address):
            async with connect(address, node.CQL_PORT, credentials) as connection:
                return await call(connection)

        return asyncio.run(run(self.address(name)))

    def login(self, name, credentials):
        return asyncio.run(try_login(self.address(name), node.CQL_PORT, credentials))

    def _create(self, kind, name, **fields):
        self.kube.create(kind, {"metadata": {"name": name}, **fields}, self.namespace)
