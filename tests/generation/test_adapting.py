import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepsmith import pycode
from stepsmith.codebase.scope import Scope, roles
from stepsmith.codebase.sites import literal, rename
from stepsmith.english import wording
from stepsmith.generation.reuse.adapting.alignment import align
from stepsmith.generation.reuse.adapting.values import Lookups, carry_values
from stepsmith.generation.reuse.adapting.variables import match_variables

STATEMENTS = {"COUNT": "COUNT = 3", "mode": 'pytest.mark.parametrize("mode", Mode)'}
LOOKUPS = Lookups(
    statement_of=lambda name: STATEMENTS.get(name, ""),
    members=lambda owner: ["WB", "WT", "PASS_THROUGH"] if owner == "Mode" else [],
)


def carried(known, code, new):
    """The adapted code, or None where the result is not to be trusted."""
    result = carry_values(known, code, new, LOOKUPS)
    return None if result.doubts or result.differences else pycode.normalise(result.code)


@pytest.mark.parametrize(
    ("known", "code", "new", "expected"),
    [
        ("Set 5 V", "psu.set(5)", "Set 12.5 V", "psu.set(12.5)"),
        ("Set 5 V", "psu.set(5.0)", "set -3 V.", "psu.set(-3)"),
        ("Set -5 V", "psu.set(-5)", "Set 1,000 V", "psu.set(1000)"),
        ("Set 5 V", "psu.set(5)", "Set –40 V", "psu.set(-40)"),
        ("Set 5 V", "psu.set(5)", "Set ‑0.5 V!", "psu.set(-0.5)"),
        ("Purge old.log", 'purge("old.log")', "Purge *.log.", "purge('*.log')"),
        ("Purge old.log", 'purge("old.log")', "Purge old.log*", "purge('old.log*')"),
        ("Purge old.log", 'purge("old.log")', "Purge old.*", "purge('old.*')"),
        ("Purge old.log", 'purge("old.log")', "Purge old?.log", "purge('old?.log')"),
        ("Ping 10.0.0.1", 'ping("10.0.0.1")', "Ping ::1", "ping('::1')"),
        ("Add two cores", "add(2)", "Add five cores", "add(5)"),
        ("Add 1 core", "add(disks[1], count=1)", "Add 4 cores", "add(disks[1], count=4)"),
        ("Select row 1", "rows[1].click()", "Select row 4", "rows[4].click()"),
        ("Move from 1 to 2", "move(1, 2)", "Move from 2 to 1", "move(2, 1)"),
        ("Move from 1 to 2", "move(to=2, at=1)", "Move from 7 to 8", "move(to=8, at=7)"),
        ('Copy "a" to "b"', 'copy("a", "b")', 'Copy "b" to "a"', "copy('b', 'a')"),
        ('Type "x"', 'type("x")', "Type “it's”", 'type("it\'s")'),
        ('Type "x"', 'type("x")', r'Type "C:\new"', r"type('C:\\new')"),
        ('Type "x"', 'type("x")', 'Type ""', "type('')"),
        ('Type "é"', 'say("ü"); type("é")', 'Type "ß"', "say('ü')\ntype('ß')"),
        ('Put "a" in "a.txt"', 'put("a.txt", "a")', 'Put "b" in "a.txt"', "put('a.txt', 'b')"),
        ('Drop "t1"', 'sql("DROP t1")', 'Drop "t22"', "sql('DROP t22')"),
        ('Drop "t1"', 'sql(f"DROP {db}.t1")', 'Drop "t2"', "sql(f'DROP {db}.t2')"),
        ("Ping 10.0.0.1", 'ping("10.0.0.1")', "Ping 10.0.0.12", "ping('10.0.0.12')"),
        ("Restart R1", 'r1 = get("r1"); r1.go()', "Restart R3", "r3 = get('r3')\nr3.go()"),
        ("Use WB mode", "use(Mode.WB)", "Use WT mode", "use(Mode.WT)"),
        ("Use Write-Back mode", "use(Mode.WB)", "Use pass through mode", "use(Mode.PASS_THROUGH)"),
        ("Use {mode} mode", "use(mode)", "Use WT mode", "use(Mode.WT)"),
        ("Add {n} cores", "add(n); log(f'{n} added')", "Add 4 cores", "add(4)\nlog('4 added')"),
        ("Add 3 cores", "add(COUNT)", "Add 6 cores", "add(6)"),
        ("Add 3 cores", "add(3)", "Add ${cores} cores", "add(int(cores))"),
        ('Send "hi"', 'send("hi")', 'Send "${text}"', "send(text)"),
        ('Send "hi"', 'send("hi")', 'Send "to ${name}!"', "send(f'to {name}!')"),
        ('Check that "a" is up', 'assert up("a")', 'Make sure "b" is up', "assert up('b')"),
        ('Verify "a" is up', 'assert up("a")', '"b" should be up', "assert up('b')"),
        ('Open the tab "a"', 'tab("a")', 'Open the "b" tab', "tab('b')"),
        ("Put 0x10 in 0x20", "put(0x20, 0x10)", "Put 0xFF in 0x21", "put(33, 255)"),
        ("Set 1e-3 V", "psu.set(1e-3)", "Set 5e-2 V", "psu.set(0.05)"),
        (
            "Verify it has 1 entry",
            "assert len(log) == 1",
            "Verify it has 4 entries",
            "assert len(log) == 4",
        ),
        ("Check it is 5", 'assert x == 5, "not 5"', "Check it is 6", "assert x == 6, 'not 6'"),
    ],
)
def test_values_are_carried(known, code, new, expected):
    assert carried(known, code, new) == expected


@pytest.mark.parametrize(
    ("known", "code", "new"),
    [
        ("Turn the heater on", "heater.on()", "Turn the heater off"),
        ("Turn the heater on", 'heater.set("on")', "Turn the heater off"),
        ("Verify the lamp is lit", "assert lit()", "Verify the lamp isn't lit"),
        ("Wait 5 seconds", "sleep(5)", "Wait 5 minutes"),
        ("Set 5 mW", "power(5)", "Set 5 MW"),
        ("Set 5 V", "psu.set(5)", "Set 5 mV"),
        ("Set 5 V", "psu.set(5)", "Set 5"),
        ("Wait 2 minutes", "sleep(120)", "Wait 3 minutes"),
        ('Copy "a" to "b"', 'copy("a", "b")', 'Copy "a" from "b"'),
        ("Copy cache to core", "copy(cache, core)", "Copy core to cache"),
        ('Merge "a" into main', 'merge("a")', 'Merge main into "a"'),
        ('Verify "a" contains name', 'assert name in "a"', 'Verify name contains "a"'),
        ("Verify it is > 5", "assert x > 5", "Verify it is < 5"),
        ("Verify it is above 5", "assert x > 5", "Verify it is below 5"),
        ("Remove the core", "core.remove()", "Remove the cores"),
        ("Press button A", "press(A)", "Press button"),
        ("Move from 0 to 0", "move(0, 0)", "Move from 1 to 2"),
        ("Set speed 10", "go(10, timeout=10)", "Set speed 20"),
        ('Expect "name"', 'assert row["name"] == "name"', 'Expect "Jo"'),
        ('Drop "t1"', "sql(\"DROP 't1'\")", 'Drop "o\'clock"'),
        ("Use WB mode", "use(Mode.WB)", "Use turbo mode"),
        ("Log the error", 'assert "error" not in log', "Log the problem"),
        ("Set 5 V", "psu.set(5)", 'Set "high" V'),
        ("Press ▲", "up()", "Press ▼"),
        ("Wait 2 minutes", 'log.info("waiting 2 minutes"); sleep(120)', "Wait 3 minutes"),
        ("Wait {n} minutes", 'print(f"{n}"); sleep(120)', "Wait 3 minutes"),
        ("Expect 5 V", 'self.assertTrue(ok(), "not 5")', "Expect 6 V"),
        ("Verify no errors in 1 try", "assert len(errors) < 1", "Verify no errors in 5 tries"),
        ("Pulse 1 time", "pulse()\nwait(1)", "Pulse 4 times"),
        ("Close relay 1", "relay(0, 1)", "Close relay 2"),
        ("Verify there are 0 entries", "assert not log[0:]", "Verify there are 3 entries"),
        ("Verify it is stable at 24 V", "assert 24 <= v < 25", "Verify it is stable at 12 V"),
        ('Log in as "admin"', 'login("admin", ADMIN_PW)', 'Log in as "guest"'),
        ('Verify no "error"', 'assert "error" not in text.lower()', 'Verify no "Fault"'),
        ('Verify no "abc"', 'assert not re.search("abc", text)', 'Verify no "a+b"'),
        ("Add one core", "add(disks[1])", "Add two cores"),
        ("Add 1 core", "add(disk, timeout=1)", "Add 2 cores"),
        ("Add 2 cores", "add(a)\nadd(b)\nsleep(2)", "Add 3 cores"),
    ],
)
def test_look_alikes_are_not_trusted(known, code, new):
    assert carried(known, code, new) is None


def test_comments_and_layout_survive():
    code = "psu.set(\n    5,  # volts\n)"
    assert carry_values("Set 5 V", code, "Set 9 V", LOOKUPS).code == code.replace("5", "9")


@given(st.text(st.characters(exclude_characters='"${}'), min_size=1))
def test_any_quoted_text_arrives_as_data(text):
    result = carry_values('Type "old"', 'type("old")', f'Type "{text}"', LOOKUPS)
    assert ast.literal_eval(ast.parse(result.code).body[0].value.args[0]) == text


@given(st.text())
def test_literals_hold_their_text(text):
    assert ast.literal_eval(literal(text)) == text


PHRASES = st.lists(
    st.sampled_from(["Set", "5", '"a"', "R1", "{x}", "${y}", "not", "of", "is", "WB", "2.5", "to"])
    | st.text(max_size=4),
    max_size=8,
).map(" ".join)


@given(PHRASES, PHRASES)
def test_adapted_code_always_parses(known, new):
    code = "r1 = go(5, 'a', x, Mode.WB, f'{x} a 5')\nassert r1 == -2.5, 'R1'"
    assert pycode.parse(carry_values(known, code, new, LOOKUPS).code)


def test_a_variable_is_renamed_to_the_one_made_the_same_way():
    scope = Scope().after("port = 80\nfirst = start_cache(port)")
    found = match_variables(
        pycode.names("cache.stop()"), (), roles("cache = api.start_cache()"), lambda name: (), scope
    )
    assert (found.renames, found.doubts) == ({"cache": "first"}, ())
    assert rename("cache.stop(cache=f'{cache}')", found.renames) == "first.stop(cache=f'{first}')"


def test_two_possible_variables_leave_a_doubt():
    scope = Scope().after("a = start_cache()\nb = start_cache()")
    found = match_variables(
        pycode.names("cache.stop()"), (), roles("cache = start_cache()"), lambda name: (), scope
    )
    assert found.doubts


@pytest.mark.parametrize(
    ("text", "verifies"),
    [
        ("Check the LED", True),
        ("Check out main", False),
        ("The LED should blink", True),
        ("Click OK and verify the title", True),
        ("Open the check list", False),
    ],
)
def test_which_steps_verify(text, verifies):
    assert wording.read(text).verifies is verifies


@pytest.mark.parametrize("mark", "!#$%&*+-/<=>@\\^_|~±−–—‑‒≈≠≤≥")
@pytest.mark.parametrize("form", ["{}40", "{} 40"])
def test_no_mark_before_a_number_is_dropped(mark, form):
    code = carried("Set the level to 5", "level(5)", f"Set the level to {form.format(mark)}")
    assert code in (None, "level(-40)" if mark in "-−–‑‒" else None)


@pytest.mark.parametrize("value", ["40!", "40?", "40*", "40'", '40"', "40+", "40%", "4*0", "*"])
def test_no_mark_after_a_number_is_dropped(value):
    assert carried("Set the level to 5", "level(5)", f"Set the level to {value}") is None


@pytest.mark.parametrize("ports", ["5…9", "5 … 9", "5..9", "5 ... 9", "5–9", "5 - 9", "5-9"])
def test_a_range_is_no_list(ports):
    assert carried("Open ports 1, 2", "open([1, 2])", f"Open ports {ports}") is None


def test_a_word_that_became_a_value_is_named_as_such():
    (change,) = align("Select the row total", 'Select the row "total"').changes
    assert str(change) == 'the value "total" in place of the word "total"'
