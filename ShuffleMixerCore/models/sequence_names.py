"""The usual MR sequences of the brain, as scanners, dcm2niix, BIDS and BraTS name them.

A wrong channel gives a plausible, wrong mask, so an ambiguous name matches no sequence.
"""

import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise

# Each word that names a sequence, with its weighting and any word that it implies.
_SEQUENCE_WORDS = {
    **dict.fromkeys(("t1", "t1w", "t1wi", "st1w", "et1w", "t1n"), ("t1",)),
    **dict.fromkeys(("t1c", "t1ce", "t1wce"), ("t1ce",)),
    **dict.fromkeys(("t2", "t2w", "t2wi", "st2w", "et2w"), ("t2",)),
    **dict.fromkeys(("flair", "sflair", "eflair", "t2f", "darkfluid", "dafl"), ("flair",)),
    **dict.fromkeys(("t2s", "t2sw", "t2starw"), ("t2", "star")),
}
_WEIGHTINGS = {"t1", "t1ce", "t2", "flair"}
_T1_TECHNIQUES = {"mprage", "bravo", "spgr", "fspgr", "irspgr", "irfspgr"}
# These say nothing of the weighting, and often stand before it.
_LEADING = {
    *("ax", "axi", "axial", "tra", "trans", "transverse", "sag", "sagittal", "cor", "coronal", "obl"),
    *("2d", "3d", "cube", "tse", "fse", "frfse"),
}
_ACCELERATIONS = {"p2", "p3"}
_NEUTRAL = {
    *(*_LEADING, *_ACCELERATIONS, "se", "tfe", "tfl", "fl3d", "mpr", "spc", "space", "vista"),
    *("blade", "propeller", "prop", "ir", "tir", "tirm", "fs", "fatsat", "spir", "spair", "sense", "clear"),
    *("iso", "ns", "weighted", "brain", "head", "w"),
}
_CONTRAST = {
    *("contrast", "gad", "gado", "gadolinium", "postcontrast", "postgad", "postgd"),
    *("gadovist", "gadavist", "dotarem", "magnevist", "multihance", "prohance", "omniscan", "clariscan"),
}
# Before the weighting, these could as well be a patient's initials or a time point.
_CONTRAST_IF_AFTER = {"post", "c", "ce", "gd", "km", "mdc", "enhanced"}
_NEGATIONS = {"pre", "no", "non", "without", "wo", "ohne", "sans", "sin"}
_NO_CONTRAST = {"precontrast", "pregad", "pregd", "noncontrast", "unenhanced", "nativ", "native"}
_DERIVED = {
    *("map", "mapping", "rho", "sub", "subtraction", "subtracted", "ratio", "mip", "phase"),
    *("dce", "dsc", "perf", "perfusion", "tof"),
}
_NOT_T2 = {
    *("star", "gre", "ffe", "fl2d", "me2d", "medic", "merge", "hemo", "swi", "swi3d", "swan"),
    *("epi", "ep2d", "dwi", "diff", "adc", "trace", "pd", "stir", "tirm"),
}
# A T2 TIRM or STIR may be a FLAIR, and a PD may come with its T2.
_NEITHER_T2_NOR_FLAIR = _NOT_T2 - {"pd", "stir", "tirm"}
_OTHER_IMAGES = {
    *("dwi", "dti", "diff", "diffusion", "adc", "dadc", "eadc", "trace", "tracew", "colfa", "b0", "b1000"),
    *("swi", "swi3d", "swip", "swan", "hemo", "t2star", "mip", "minip", "mag", "pha", "tof", "mra", "mrv"),
    *("perf", "perfusion", "pwi", "dce", "dsc", "asl", "pcasl", "cbf", "cbv", "bold", "fmri", "fieldmap"),
    *("localizer", "localiser", "loc", "scout", "aascout", "survey", "calibration"),
}
_KNOWN = {
    *(*_SEQUENCE_WORDS, *_T1_TECHNIQUES, *_NEUTRAL, *_CONTRAST, *_CONTRAST_IF_AFTER),
    *(*_NEGATIONS, *_NO_CONTRAST, *_DERIVED, *_NOT_T2, "with", "and"),
}
# Splits joined words such as `AxT1post` and `T2FLAIR`. Single letters are left out, since they would also
# split `CT1` and `ST2`.
_PIECE = "|".join(sorted((word for word in _KNOWN if len(word) > 1), key=lambda word: (-len(word), word)))
_WORD = re.compile(r"[^\W_]+")
_BIDS_CASE = re.compile(r"sub-[^\W_]+(_ses-[^\W_]+)?(?=_)")
_REWRITES = (
    (r"(?<![^_])(sub|ses|run|space|task)-[^\W_]+(?=_)", " "),  # BIDS: `ses-post` says nothing of contrast
    (r"(?<![^_])ce-(none|no|pre|false|native)(?=_)", " precontrast "),
    (r"(?<![^_])ce-(?!t1)[^\W_]+(?=_)", " contrast "),
    (r"(pre|post)[\W_]*(op|operative|surgery|treatment|therapy|tx|rt|radiation|biopsy)(?![^\W_])", " "),
    (r"(?<![^\W_])t[\W_]([12])(?![^\W_])", r"t\1"),
    (r"\*", " star "),
    (r"\+[ _]?(c|gd|km)(?![^\W_])|(?<![^\W_])c\+", " contrast "),
    (r"(?<![^ _])-c(?![^\W_])|(?<![^\W_])c-(?![^\W_])", " precontrast "),
    (r"w/o|(?<![^\W_])w_o(?![^\W_])", " without "),
    (r"dark[\W_]fluid|(?<![^\W_])da-fl(?![^\W_])", " darkfluid "),
    (r"mp[\W_]rage", " mprage "),
)


def mentions_sequence(name: str) -> bool:
    return bool(set(_terms(name)) & (_WEIGHTINGS | _T1_TECHNIQUES))


def sequence_named(name: str) -> str | None:
    """`t1`, `t1ce`, `t2` or `flair`. None for any other image, such as a T2* or a subtraction."""
    terms = _terms(name)
    positions = [index for index, term in enumerate(terms) if term in _WEIGHTINGS]
    positions = positions or [index for index, term in enumerate(terms) if term in _T1_TECHNIQUES]
    if not positions:
        return None
    weighting = _weighting(terms[positions[0] : positions[-1] + 1])
    # Earlier words may be the name of a study, as in `PD_007_t2`.
    near = set(terms[max(positions[0] - 1, 0) :])
    if near & _DERIVED or (weighting == "t2" and near & _NOT_T2):
        return None
    return _plain_or_enhanced(terms, positions[0]) if weighting == "t1" else weighting


def names_other_image(name: str, beside: Iterable[str] = ()) -> bool:
    """Whether the name shows that it is none of the four sequences, as that of a DWI or a T2* does.

    A word that is also in one of the names `beside` it belongs to the case, and does not count.
    """
    if sequence_named(name):
        return False
    terms = _terms(name)
    own = set(terms).difference(*map(_terms, beside))
    if not mentions_sequence(name):
        return bool(own & _OTHER_IMAGES)
    return bool(own & (_DERIVED | _OTHER_IMAGES) or ("t2" in terms and own & _NEITHER_T2_NOR_FLAIR))


def around_sequence(name: str) -> tuple[str, str]:
    """What stands before a sequence's description, and the unknown words after it.

    `anna_Ax T1 POST_2021` gives `anna` and `2021`. In BIDS the subject and the session stand before it.
    """
    if bids := _BIDS_CASE.match(name):
        return bids[0], ""
    spelled = re.sub(r"(?i)(dark|da|mp)[\W_](fluid|fl|rage)", lambda found: found[1] + found[2] + " ", name)
    found = list(_WORD.finditer(spelled))
    first = next((index for index, word in enumerate(found) if mentions_sequence(word[0])), None)
    if first is None:
        return name, ""
    while first and found[first - 1][0].casefold() in _LEADING:
        first -= 1
    known = _KNOWN if first else _KNOWN - _ACCELERATIONS  # in `T1_p2`, the end names the patient
    rest = re.findall(r"[\W_]*[^\W_]+", spelled[found[first].start() :])
    unknown = "".join(word for word in rest if not set(_terms(re.sub(r"[\W_]", "", word))) <= known)
    return name[: found[first - 1].end()] if first else "", re.sub(r"^[\W_]+", "", unknown)


def are_of_one_exam(names: Iterable[str]) -> bool:
    """Whether nothing in the names of sequences suggests several patients, as `T1_anna` and `T2_bob` do.

    After the case's name, numbers that differ are taken for those of the series.
    """
    parts = [around_sequence(name) for name in names]
    ends = {re.sub(r"[\W\d_]", "", end) if start else end for start, end in parts}
    return len({start for start, _ in parts}) <= 1 and len(ends - {""}) <= 1


def _terms(name: str) -> list[str]:
    """The words of `name`, with one spelling for each weighting."""
    text = unicodedata.normalize("NFKC", name).casefold()
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    words = [piece for word in _WORD.findall(text) for piece in _pieces(word)]
    return [term for word in words for term in _SEQUENCE_WORDS.get(word, (word,))]


def _pieces(word: str) -> list[str]:
    """The known words that `word` is run together from, or else `word` itself."""
    if word in _KNOWN:
        return [word]
    if not re.fullmatch(f"(?:{_PIECE})+", word):
        return [word]
    first = re.match(f"(?:{_PIECE})(?=(?:{_PIECE})+$)", word)
    assert first
    return [first[0], *_pieces(word[first.end() :])]


def _weighting(span: list[str]) -> str | None:
    """`span` runs from the first word that names a sequence to the last."""
    named = list(dict.fromkeys(term for term in span if term in _WEIGHTINGS)) or ["t1"]
    if len(named) == 1:
        return named[0]
    # Other words between the two, as in `t2_to_flair`, suggest two different images.
    if not set(span) <= {*named, *_NEUTRAL, *_CONTRAST, *_CONTRAST_IF_AFTER, *_NEGATIONS}:
        return None
    if set(named) == {"t2", "flair"}:
        return "flair"
    return named[0] if named in (["t1", "flair"], ["t1ce", "flair"]) else None  # a T1 FLAIR is T1-weighted


def _plain_or_enhanced(terms: list[str], position: int) -> str | None:
    """`position` is the index of the word that names the T1."""
    agents = (_CONTRAST | _CONTRAST_IF_AFTER) - {"post", "postcontrast", "postgad", "postgd"}
    plain = bool(set(terms) & _NO_CONTRAST or set(terms[position:]) & _NEGATIONS)
    enhanced = ambiguous = False
    negated = False
    for index, (before, term) in enumerate(pairwise(["", *terms])):
        negated = term in agents and (before in _NEGATIONS or negated)  # `pre gad`, `no gd contrast`
        if negated:
            plain = True
        elif term in _CONTRAST or (term in _CONTRAST_IF_AFTER and index > position):
            enhanced = True
        elif term in _CONTRAST_IF_AFTER:
            ambiguous = True
    both = plain and (
        enhanced or bool({"w", "with"} & set(terms[position:]))
    )  # `T1 with and without contrast`
    if both or (ambiguous and not (plain or enhanced)):
        return None
    return "t1ce" if enhanced else "t1"
