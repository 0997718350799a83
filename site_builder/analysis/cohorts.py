"""Which results may be compared, and whether two were measured against the same code."""

import msgspec

from site_builder.model.record import Pass, Record, Statistic, with_pass
from site_builder.model.run import Run
from site_builder.support.digests import hex_of, short_digest


class CohortKey(
    msgspec.Struct, frozen=True, kw_only=True, order=True, cache_hash=True, omit_defaults=True
):
    """All that must be equal, besides the workload, for two results to be compared.

    The fields' encoded names are hashed into published anchors, so they never change.
    """

    op: str
    source: str
    """The format that it was imported from; empty for a run of our own."""
    hardware: str
    """`Machine.hardware`."""
    backend: str
    gpu: str
    dtype: str
    threads: int
    """0 when not recorded."""
    definition: str
    protocol: str
    group: str = msgspec.field(name="cohort")
    """The name that an importer gave to results which may be compared."""
    statistic: Statistic
    """What the times are. Label them with it: a mean is never a p50."""
    pass_: Pass = msgspec.field(default="forward", name="pass")
    timer: str = ""
    """The one asked for on a card. Empty elsewhere, and for the events of earlier releases."""

    @property
    def title(self) -> str:
        return with_pass(self.op, self.pass_)

    @property
    def id(self) -> str:
        return short_digest(self, 10)

    @property
    def untimed(self) -> "CohortKey":
        """For matching a result that did not pass, whose statistic is unknown."""
        return msgspec.structs.replace(self, statistic="time")


def cohort_of(run: Run, record: Record, definition: str, statistic: Statistic) -> CohortKey:
    backend = record.env.backend or record.wl.device.partition(":")[0]
    return CohortKey(
        op=record.op,
        source=run.origin.format if run.origin and run.is_foreign else "",
        hardware=run.machine.hardware,
        backend=backend,
        gpu="" if backend == "cpu" else record.env.gpu,
        dtype=record.wl.dtype.removeprefix("torch."),
        threads=record.env.threads or 0,
        definition=definition,
        protocol=str(record.protocol.get("version") or ""),
        group=str(record.protocol.get("cohort") or ""),
        statistic=statistic,
        pass_=record.pass_,
        timer=str(record.protocol.get("requested_timer") or ""),
    )


# For each built-in operation and then its baseline: the start of its fingerprint, and the digest
# by which stored records, and the anchors of published tables, know it.
_STORED_DIGESTS = {
    # activation
    "75947d0a18827487": "25f527249391579d8da508a5be4b47f0e15923496202834af869730ecbf6c55f",
    "bd302f44390e545e": "0fda2439ecb8733d818770cb8d3873e219e42f7363e904fd68d42722666d8960",
    # attention
    "fbbe0e8d2da3cb8c": "de3c7794c31c5de14865f9c17e70c045f378d190d0e02388fa7e19e7ba3971f3",
    "94087466f8b8d77f": "19e311ea612822c73cfb2e6449d07f4d4c1939b508116d3d4b814ad7c8d02034",
    # attention_causal
    "97a78138dca1e6e4": "3b8003dd9372c16eb7876adbdf15eb34b4daf64edbaed3e9593c830d6a6c7536",
    "fb78be09425f10bb": "fbb9c57ac6a92f7a417bc1bab337cc74bc86d290e6aa15fa1a71dc383c3b7280",
    # attention_varlen
    "b0a8519b0d45806c": "6b74877893f6b570a1e11218a54e1c8b2643c22e4fa686f0f4d425096c0f195f",
    "625405d7fce7ca54": "9df692b113317468e0f03dc3f7b1396cdd6f41a190f59b8ff8e48de64ff7d2e3",
    # causal_conv1d
    "acc245b65d292114": "64e87598b8e051fc7329d8feecfe78799c77b20a6e0055d3ffd247c316b9161b",
    "9e82348119a01020": "deec5a78cb7f0283e7c4722781764740f9e4242825bcb002ac8aad209d86e270",
    # deformable_detr
    "486179f1fe792b04": "b03daf6ab5ace1d01957efa5a1900dbcd4beb2ad3dc5663b60b41460712a5da6",
    "dbc1c4724d5a0a07": "601973dfd09ffbd41a0a9e5d0e6d723ffbe8a2fb8a2666f20eb7bf3ef4ad0fc6",
    # gemm_logsumexp
    "33440889e37be85f": "40c5ff398b42a08e6d5da65d3c7605f3296c5a0a68f8744304b339ab4e37e823",
    "33fb302a6829ff18": "820539a99a455f0efe4a0a87567286f0959fc3e4649e5be72f95c17b5b161b61",
    # gqa_paged_prefill
    "9f14203aa566eddc": "4d90a0a382b4385f3ffd7947ffe3dcc259150d542ae46375840d22435509152c",
    "41b926087b215c05": "1e773554b9207d94658b2a5cd2a198efbe9754c1d709031e1d332b557c1e2e2f",
    # int8_matmul
    "67233fbea8f166f4": "acea4cdf13826ef0148da3eaa5d681da3fd13646f7924ff641fe1ff13b11097f",
    "e2ef286895684598": "7a5c8dcfcc7f9d9d212f8557cefb664761ad1de2e614c7e7a6a409fb1f0739f1",
    # layer_norm
    "877cbce2b7d6b6f3": "3831aadced0c1378b556b0575afe385b10a514589857f41339b046725af9234e",
    "d3f74267ce85b61e": "eabe6986064f57eb998b27f69be4aec1f09f822dd4222c2b130f57c82e47fb45",
    # linear_cross_entropy
    "177faff6bd6e96c8": "58e2c2b087b9d5de1ce1f340712c9675aed1f55a5ab4b1785cb66cd788e6dd73",
    "0b76e2a1db242de3": "f29b94431929f1e18b6e2946c94d07068ad55d536d501a5922207bc188360fd4",
    # openai_moe
    "5ff589d04f454435": "e110973bd7e34f92912e6d9dedbf34c6929187ad55c505b3fd3263faf5bb88e9",
    "28ba2fbfd7226362": "ec561166f4bf59d7982dba3b188e5e924438e775197fdd8a61fb314f3e250508",
    # relu
    "a856fcc67e0e4f6c": "843cdee6033f55870eb30119ae3eb10b98a891ef933516b1ace3f7e0cdc6dcd4",
    "cb3f1ec50e2fb081": "f5647a71b9d1cb4f70beaaf96293f260e6bce1ee2a8fae7868c8105b5caee037",
    # rms_norm
    "a3b68c1b5bf5027c": "2a0c375d7866bfa56a3f68a9766a01c81cf798c0d31ac355a3a42d29675056b4",
    "95baf5718b75e87e": "7dd91184e3756875ce6819df082d83282d22be77923368cc7383bebff4faf3fa",
    # rotary
    "1a50073852dd2b70": "d821b062af20a2f6373f031bf961e9f5c2dda7630e5fc61499ba98dff8042f9e",
    "1b36b742c27480b3": "fbeaac63913980f124e73d6e89424bb41b8d5341beb911abd1f187ba716df94b",
    # softmax
    "08f3796cc77842da": "5cff45519a0f61896c35eee65861041e808c2f4582456711cd7c728e13f02e77",
    "32909a2273e564b7": "1c869ea8c45eaca4d2ae2d9055f58c961827aa0acf4ab34227efe8d6d2331191",
    # topk
    "146791e41b23a118": "b6f93c3bbdc35d5ad776e43064f602b1ea06c6d5c67562670a411558ccd12970",
    "56a2bef6525ed17a": "5bc3d208b6fcc2616d240ce2ce4a23c91b0a242c1e2fb5e5365492569853e6b0",
}


class Definitions:
    """Gives one id to each definition of an operation or a baseline.

    The harness writes one hash as both digest and fingerprint. A stored record may have a digest of
    another kind, in which names count and captured arrays do not, and may have no fingerprint.
    Where there is a fingerprint, it decides. The id is the digest with which the fingerprint was
    first seen, so that a history and a table's anchor go on from such records.
    """

    def __init__(self) -> None:
        self._by_fingerprint: dict[str, str] = {}
        self._by_digest: dict[str, str] = {}

    def id_of(self, digest: str, fingerprint: str) -> str:
        if not fingerprint:
            return self._by_digest.get(digest, digest)
        if stored := _STORED_DIGESTS.get(hex_of(digest)[:16]):
            digest = f"sha256:{stored}"
        if fingerprint not in self._by_fingerprint:
            values_changed = digest in self._by_digest
            self._by_fingerprint[fingerprint] = fingerprint if values_changed else digest
        self._by_digest.setdefault(digest, self._by_fingerprint[fingerprint])
        return self._by_fingerprint[fingerprint]
