"""Digests, zone names, secret references and credentials are byte-compatible with QingLong 3."""

import json
from pathlib import Path

import msgspec
import pytest
from support.world import START

from ql3.model import zones
from ql3.model.access.tokens import Token, decode_key, fingerprint
from ql3.model.errors import Invalid, Unauthenticated
from ql3.model.fields import convert, whole_numbers
from ql3.model.specs import TASK_BUDGET, TRIGGER_BUDGET, Descriptor, Registry
from ql3.model.tasks.definitions import Schemas
from ql3.model.variables import SecretRef
from ql3.qinglong.v3.definition_operations import PutTask, PutTrigger

DATA = Path(__file__).parents[2] / "data"
DIGESTS = json.loads((DATA / "digests.json").read_bytes())
ZONES = json.loads((DATA / "timezones.json").read_bytes())

THING = Descriptor(
    schema="example.org/thing@v2",
    normalize=lambda config, context: config,
    read=lambda config: config,
)
EXTENDED = Schemas(
    commands=Registry("TASK", TASK_BUDGET, built_in=[], extensions=[THING]),
    schedules=Registry("TRIGGER", TRIGGER_BUDGET, built_in=[], extensions=[THING]),
)
VALID = [(case, Schemas()) for case in DIGESTS["tasks"] + DIGESTS["triggers"]]
VALID += [(case, EXTENDED) for case in DIGESTS["envelopeOnly"]]


def hashed(text, schemas):
    """Return the bytes and the digest of the definition in a request."""
    try:
        fields = whole_numbers(msgspec.json.decode(text))
    except msgspec.DecodeError as error:
        raise Invalid(str(error)) from None
    if "triggerId" in fields:
        trigger = convert(fields, PutTrigger).definition()
        trigger.check()
        return trigger.normalized(schemas, START).hashed()
    task = convert(fields, PutTask).definition()
    task.check()
    return task.normalized(schemas).hashed()


@pytest.mark.parametrize(("case", "schemas"), VALID, ids=[case["id"] for case, _ in VALID])
def test_a_definition_hashes_as_upstream_does_or_is_refused_on_purpose(case, schemas):
    if "ql3" in case:
        with pytest.raises(Invalid):
            hashed(case["inputJson"], schemas)
    else:
        content, digest = hashed(case["inputJson"], schemas)
        assert content == case["canonical"].encode()
        assert digest == case["contentDigest"]


@pytest.mark.parametrize("case", DIGESTS["invalid"], ids=lambda case: case["id"])
def test_what_upstream_refuses_is_refused_at_the_same_step(case):
    with pytest.raises(Invalid) as refusal:
        hashed(case["inputJson"], Schemas())
    if "_SPEC_" in case["code"]:
        assert refusal.value.code == case["code"]
    else:
        # A request of the wrong shape never becomes a definition, so it has the plain code.
        assert refusal.value.code in (case["code"], Invalid.code)


@pytest.mark.parametrize("key", ["placement", "environmentBundleRef"])
def test_keys_whose_meaning_is_not_implemented_are_refused_by_name(key):
    fields = json.loads(DIGESTS["tasks"][0]["inputJson"])
    fields["spec"]["config"][key] = {}
    with pytest.raises(Invalid, match=key):
        hashed(json.dumps(fields), Schemas())


def test_every_zone_is_stored_under_its_icu_name_and_has_rules():
    names = {name: name for name in ZONES["canonical"]} | ZONES["aliases"]
    names = {typed: stored for typed, stored in names.items() if not stored.startswith("SystemV/")}
    for spelling in (str, str.lower, str.upper):
        assert {typed: zones.canonical(spelling(typed)) for typed in names} == names
    assert [zones.rules(stored).key for stored in names.values()] == list(names.values())


@pytest.mark.parametrize(
    ("typed", "stored"), [*ZONES["offsets"].items(), ("SystemV/EST5", None), ("../UTC", None)]
)
def test_an_offset_is_normalized_and_anything_else_refused(typed, stored):
    if stored:
        assert zones.canonical(typed) == stored
    else:
        with pytest.raises(Invalid, match="Europe/Berlin"):
            zones.canonical(typed)


@pytest.mark.parametrize("case", DIGESTS["secretRefs"], ids=lambda case: case["projectId"])
def test_a_secret_reference_round_trips(case):
    ref = SecretRef.parse(case["ref"])
    assert ref.project_id == case["projectId"]
    assert ref.name == case["name"]
    assert (ref.version or None) == case.get("version")
    assert str(ref) == case["ref"]


@pytest.mark.parametrize("case", DIGESTS["credentials"], ids=lambda case: case["credentialId"])
def test_a_token_and_its_pepper_give_upstreams_digests(case):
    token = Token.parse(case["token"])
    pepper = decode_key(case["pepper"])
    assert token.credential_id == case["credentialId"]
    assert token.text() == case["token"]
    assert token.verifier(pepper) == case["secretDigest"]
    assert fingerprint(pepper) == case["pepperMaterialDigest"]


@pytest.mark.parametrize(
    "text", ["", "ql3c_a_" + "A" * 42, "ql3c_a_" + "A" * 42 + "B", "ql3c_a_" + "A" * 43 + "\n"]
)
def test_a_token_has_exactly_one_spelling(text):
    with pytest.raises(Unauthenticated):
        Token.parse(text)
