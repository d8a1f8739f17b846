"""What English words do in a test step. Data only; `wording` applies it."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These say nothing at the start of a clause: "Now close it", "Verify that we get a reply".
CLAUSE_FILLERS = _words("please then now finally i we you")
# These say nothing inside a verification: "Verify that it is still open".
STATE_FILLERS = _words("now then finally still also")
# `fillers.is_filler` decides where each can be left out.
FILLERS = _words("a an the that") | CLAUSE_FILLERS | STATE_FILLERS

# Phrases that mean the same, each with the wording that stands for them.
PHRASES = {
    "make sure": "verify",
    "make certain": "verify",
    "check out": "checkout",
    "can not": "cannot",
    "no longer": "not",
    "set up": "setup",
    "clean up": "cleanup",
    "log in": "login",
    "log out": "logout",
    "sign in": "login",
    "sign out": "logout",
    "click on": "click",
    "go back to": "go to",
    "return to": "go to",
    "navigate to": "go to",
    "switch back to": "switch to",
    "should be": "is",
    "must be": "is",
    "shall be": "is",
    "should have": "has",
    "should not be": "is not",
    "must not be": "is not",
    "has been": "is",
    "have been": "is",
    "is equal to": "is",
    "does not": "not",
    "do not": "not",
    "should not": "not",
    "must not": "not",
}

_SYNONYM_GROUPS = (
    "is are was were equals",
    "last latest",
    "has have",
    "exists exist",
    "contains contain includes include",
    "matches match",
    "shows show displays",
    "shown displayed visible",
    "lists list",
    "fails fail",
    "named called",
    "create make",
    "delete remove",
    "deleted removed",
    "select choose pick",
    "run execute",
    "initialise initialize init",
    "directory folder",
    "directories folders",
    "config configuration",
    "with using",
    "seconds secs sec",
    "minutes mins",
    "rejected refused",
)
SYNONYMS = {word: group.split()[0] for group in _SYNONYM_GROUPS for word in group.split()}

VERIFYING = _words("verify verifies check checks confirm ensure assert validate expect observe")
OBLIGING = _words("should must shall")
CLEANING = _words("cleanup teardown")

# Past participles that do not end in "ed", each with its verb.
IRREGULAR_VERBS = {"made": "make", "written": "write", "sent": "send", "built": "build"} | {
    verb: verb for verb in _words("set reset put shut open")
}

# These narrow or widen what a step asks for, so a step with one is no rewording of one without.
LIMITERS = _words("just only exactly solely also again all every each any still successfully")

NEGATIONS = _words("not no never without cannot none nor neither nothing non except unless")

# Words that fix the roles of what stands around them, as in "merge A into B".
RELATIONS = _words(
    "to from into onto in on at with without by for of than as and or before after over under "
    "above below is has not between if"
)

ABOVE = _words("above over greater more higher larger exceeds least")
BELOW = _words("below under less fewer lower smaller most")

_OPPOSITE_GROUPS = (
    "on/off",
    "up/down",
    "true/false",
    "enable enabled/disable disabled",
    "start started run running resume/stop stopped pause paused",
    "open opened/close closed",
    "add added create created insert/delete deleted drop dropped",
    "attach attached/detach detached",
    "present exists/absent missing gone deleted",
    "shown show/hidden hide",
    "pass passes passed succeed succeeds success accepted allowed/fails failed failure rejected "
    "blocked denied",
    "accept allow permit grant/reject block deny revoke",
    "increase increased increases raise/decrease decreased decreases lower reduce",
    "more greater higher above larger exceeds/less fewer lower below smaller",
    "max maximum most/min minimum least",
    "before/after",
    "first/last",
    "left/right",
    "ahead/behind",
    "same identical/different differs differ",
    "clean/dirty",
    "empty/full",
    "read/write",
    "push/pull",
    "upload/download",
    "import/export",
    "login/logout",
    "include/exclude",
    "ascending/descending",
    "to into/from",
)
OPPOSITES = frozenset(
    pair
    for group in _OPPOSITE_GROUPS
    for one in group.split("/")[0].split()
    for other in group.split("/")[1].split()
    for pair in ((one, other), (other, one))
)
REVERSING_PREFIXES = ("un", "dis", "de", "in", "non", "im")

NUMBER_WORDS = {
    word: number
    for number, word in enumerate(
        "zero one two three four five six seven eight nine ten eleven twelve".split()
    )
}
