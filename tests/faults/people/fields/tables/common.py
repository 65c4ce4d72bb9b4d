"""Entries for the types that several parts of the API share."""

from shared.api import node
from tests.faults.people.fields.values import Entry, Table, Value

BAD_KEY = {"no such key": "a"}
BAD_VALUE = {"team": "no such value"}
IN_ORDERS = "the sidecar gets it with each order, and the simulated one has no use for it"
NO_ROOM = "Insufficient cpu"
NO_NODE = "node affinity/selector"
S3_URL = "https://s3.example.com"  # only the simulated sidecar reads it


def warned(value: object, **also) -> Value:
    """A value that its owner works without, so that status only names it."""
    return Value(value, also=also, ends="Ready")


def image(name: str, *tags: str, **more) -> Entry:
    good = [Value(f"mirror.example.com/{name}:{tag}", f"mirror.*:{tag}") for tag in tags]
    return Entry(good, unworkable=[Value(f"missing/{name}:{tags[0]}", "missing/")], **more)


def resources(**more) -> Table:
    return {
        "resources.requests": Entry(
            [Value({"cpu": "150m"}, "150m"), Value({"cpu": "250m"}, "250m")],
            refused=[
                {"memroy": "1Gi"},
                Value({"cpu": "2"}, "resources", also={"resources.limits": {"cpu": "1"}}),
            ],
            unworkable=[Value({"cpu": "5000"}, NO_ROOM)],
            **more,
        ),
        "resources.limits": Entry(
            [Value({"memory": "3Gi"}, "3Gi"), Value({"memory": "4Gi"}, "4Gi")],
            refused=[{"memroy": "1Gi"}],
            unworkable=[Value({"example.com/gpu": "1"}, "Insufficient example.com/gpu")],
            **more,
        ),
    }


def pod_template(container: str, **more) -> Entry:
    is_member = container == node.CONTAINER

    def tolerating(key: str) -> Value:
        return Value({"spec": {"tolerations": [{"key": key, "operator": "Exists"}]}}, key)

    our_label = {"metadata": {"labels": {"ringkeeper.dev/cluster": "other"}}}
    volume = {"name": "extra", "secret": {"secretName": "missing"}}
    variable = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "no-secret", "key": "a"}}}
    lacking = {"spec": {"containers": [{"name": container, "env": [variable]}]}}
    mount = {"name": "extra", "mountPath": "/extra"}
    sidecar = {"name": "extra", "image": "extra"}
    return Entry(
        [tolerating("spot"), tolerating("preemptible")],
        refused=[
            Value({"spec": {"tolerashuns": []}}, "tolerashuns"),
            our_label if is_member else warned(our_label),
        ],
        unworkable=[
            Value({"spec": {"nodeSelector": {"disk": "missing"}}}, NO_NODE),
            Value({"spec": {"serviceAccountName": "no-account"}}, "no-account"),
            # The simulator reads no Secret for a member's variables.
            *([] if is_member else [Value(lacking, "no-secret")]),
            Value(
                {
                    "spec": {
                        "volumes": [volume],
                        "containers": [sidecar | {"volumeMounts": [mount]}],
                    }
                },
                "kubectl describe pod",  # the kubelet tells only in an Event
                ends="Reconciling",
            ),
        ],
        **more,
    )


def recurring(latent: str) -> Table:
    return {
        "cron": Entry(["0 1 29 2 *", "0 2 29 2 *"], ["0 0 30 2 *", "a b c d e"], latent=latent),
        "timeZone": Entry(["Europe/Paris", "Asia/Tokyo"], ["Mars/Olympus", ""], latent=latent),
    }


def source_storage(found: str, **more) -> Table:
    """Of a restore. The scene has its backup in OFFSITE, so other places cannot work."""
    elsewhere = "monday"
    in_azure = {"provider": "azure", "secretRef": None}
    return {
        "provider": Entry(
            [Value("s3", found)],
            [Value("azure", "secretRef", {"secretRef": None})],
            [Value("gcs", "Secret s3")],
            **more,
        ),
        "bucket": Entry([Value("offsite", found)], [], [Value("missing", "missing")], **more),
        "prefix": Entry([Value("one", found)], [], [Value("empty", elsewhere)], **more),
        "secretRef.name": Entry(
            [Value("s3", found), Value("s3-too", found)], [], [Value("missing", "missing")], **more
        ),
        "endpoint": Entry([], [], [Value(S3_URL, elsewhere)], **more),
        "region": Entry([Value("eu-west-1", found), Value("us-west-2", found)], **more),
        "account": Entry([], [], [Value("shop", "credentials", in_azure)], **more),
        "verifyTls": Entry([Value(True, found)], **more),
        "caSecretRef.name": Entry(
            [],
            [Value("ca", "caSecretRef")],
            [Value("missing", "Secret missing", {"endpoint": S3_URL})],
            **more,
        ),
    }
