"""Whether a structure is a lesion. The panel uses it too, so it needs the standard library alone."""

import re
from collections.abc import Iterable
from typing import Literal

from ShuffleMixerCore.models.card import Terminology
from ShuffleMixerCore.models.channels import words

Kind = Literal["lesion", "anatomy", "unknown"]

_ALTERED_STRUCTURE = ("49755003", "M-01000")  # SNOMED CT's category of lesions, today and formerly
_LESION_WORD = re.compile(
    r"(lesion|tumou?r|nodule|cyst|cancer|neoplasm|ha?ematoma|ha?emorrhage|bleed|infarct|o?edema|gtv|met)s?\d*"
    r"|(bleeding|ich|ivh|iph|sdh|edh)s?\d*"
    r"|(mass|abscess)(es)?\d*|metastas[ie]s\d*|necrosis|\w*(carcin|gli|blast|meningi|lymph|sarc|aden)omas?\d*"
)


def kind_of(name: str, terminology: Terminology | None) -> Kind:
    """A lesion by its terminology's category or by a word of its name. Anatomy only by its terminology."""
    if terminology and terminology.category.value in _ALTERED_STRUCTURE:
        return "lesion"
    if any(map(_LESION_WORD.fullmatch, words(name))):
        return "lesion"
    return "anatomy" if terminology else "unknown"


def kind_of_total(name: str, parts: Iterable[Kind]) -> Kind:
    """An organ with its tumor is anatomy."""
    kinds = set(parts)
    if "anatomy" in kinds:
        return "anatomy"
    return "lesion" if kinds == {"lesion"} else kind_of(name, None)
