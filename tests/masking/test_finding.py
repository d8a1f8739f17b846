import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepsmith.masking import Masker
from stepsmith.records import Procedure, Step

VALUE = "Vq7-lantern-42x"
FRAMEWORK = """
class Door:
    def __init__(self, host, token): ...
    def unlock(self, user, password, timeout=3): ...
"""
# Joined here, so that no scanner takes this file for a leak.
SERVICE_KEY = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"

BINDINGS = [
    'API_TOKEN = "@"',
    'DB_PASS: str = "@"',
    'PASSWORD_PROD = "@"',
    'self.clientSecret = b"@"',
    'connect(host, password="@")',
    'def connect(passphrase: str = "@"): ...',
    'body = {"user": "ann", "password": "@"}',
    'headers = {"Authorization": "Bearer @"}',
    'headers["X-Api-Key"] = "@"',
    'user, password = "ann", "@"',
    'PASSWORD = (\n    "@"\n)',
    'KEY = os.environ.get("SERVICE_TOKEN", "@")',
    'password = os.getenv("P") or "@"',
    'monkeypatch.setenv("SERVICE_TOKEN", "@")',
    'assert settings.password == "@"',
    'self.assertEqual(settings.password, "@")',
    'door.unlock("ann", "@")',
    'Door(\n    address("a", 1),  # The lab.\n    "@",\n)',
    'ftp.login("ann", "@")',
    'get(url, auth=("ann", "@"))',
    'PASSWORDS = {"ann": "@"}',
    'form.set_password("@")',
    'driver.find_element(By.ID, "password").send_keys("@")',
    'page.fill("#password", "@")',
    'def admin_password():\n    """For the lab."""\n    return "@"',
    '@mark.parametrize("user, password", [("ann", "@")])\ndef test(user, password): ...',
    'run("tool --password @ --quiet")',
    'run(["tool", "--password", "@"])',
    'run("sshpass -p @ ssh lab")',
    'run("mysql -uroot -p@ shop")',
    'run("curl -s -u ann:@ http://lab")',
    'run("ipmitool -U ann -P @ power on")',
    'run("echo @ | sudo -S reboot")',
    'shell.expect("Password:")\nshell.sendline("@")',
    'parser.addoption(\n    "--password",\n    action="store",\n    default="@",\n)',
    'password: str = field(default="@")',
    'settings.get("password", "@")',
    'settings.set("db", "password", "@")',
    'PASSWORD = "ab" + "@"',
    'PASSWORD = base64.b64decode("@").decode()',
    'JWT = "@"',
    'WIFI_KEY = "@"',
    'run(f"PGPASSWORD=@ psql {name}")',
    'get("https://lab/api?token=@&page=2")',
    'URL = "postgres://ann:@@lab/db"',
    'SETTINGS = """\nuser: ann\npassword: @\n"""',
    'BODY = \'{"password": "@"}\'',
    "# Log in with password @",
    "step('Log in with the password \"@\"')",
]


@pytest.mark.parametrize("binding", BINDINGS)
def test_a_value_is_found_by_what_it_is_bound_to(binding):
    before, _, after = binding.partition("@@") if "@@" in binding else binding.rpartition("@")
    after = "@" * ("@@" in binding) + after
    masked = Masker(lambda: [FRAMEWORK]).mask_together([before + VALUE + after])
    assert masked.texts == [f"{before}<secret-1>{after}"]
    assert masked.restore(masked.texts[0]) == before + VALUE + after


@pytest.mark.parametrize(
    "code",
    [
        'self.register_user("kermit", "pass")',
        'login(user, password="password")',
        "request(path, access_token=user1_tok, password=self.password2)",
        'PASSWORD_FIELD = "input-pw1"',
        'TOKEN_URL = "https://lab/token2"',
        'LOGIN = {"type": "m.login.password"}',
        'MISSING_TOKEN = "M_MISSING_TOKEN"',
        'errors = {"password": "This field is required."}',
        'print("Password: " + hidden + "done")',
        'get(f"/sync?access_token={token}")',
        'get("/sync?access_token=%s" % token)',
        'assert checksum == "9e107d9d372bb6826bd81d3542a419d6"',
        'first_pass = "forward"',
        'sorted(rows, key="column12")',
        "def unlock(token: Token2, password: str = None): ...",
    ],
)
def test_ordinary_data_stays(code):
    assert Masker().mask(code) == code


def test_keys_are_found_by_their_form_and_lines_stay():
    body = "MIIBOgIBAAJBAKj34GkxFhD90vcNLYLInFEX6Ppy1tPf9Cnzj4p4WGeKLs1Pt8Qu\nKUpRKfFLfRYC9A=="
    edge = "-----{} RSA PRIVATE KEY-----"
    code = f'a = "{SERVICE_KEY}"\nb = """{edge.format("BEGIN")}\n{body}\n{edge.format("END")}"""\n'
    masked = Masker().mask(code)
    assert masked.split("\n")[::2] == ['a = "<secret-1>"', "<secret-2>", edge.format("END") + '"""']
    assert "KUpRKf" not in masked
    ast.parse(masked)


def test_a_secret_of_the_sources_is_found_wherever_it_turns_up():
    masker = Masker(lambda: [f'PASSWORD = "{VALUE}"\nlogin("kermit", "monkey")'])
    assert masker.mask(f"E   Refused: ann/{VALUE}") == "E   Refused: ann/<secret-1>"
    assert masker.mask("A monkey types password monkey") == "A monkey types password <secret-1>"


def test_a_variable_that_is_named_like_a_secret_stays():
    code = 'token1 = "token1"\nsend(token1)'
    assert Masker(lambda: [code]).mask(code) == 'token1 = "<secret-1>"\nsend(token1)'


def test_a_password_that_the_procedure_states_stays_but_a_real_key_does_not():
    action = f'Log in with password "{VALUE}" and the key {SERVICE_KEY}'
    masker = Masker()
    masker.keep([Procedure(id="1", title="Log in", steps=(Step(label="1", action=action),))])
    assert masker.mask(action) == action.replace(SERVICE_KEY, "<secret-1>")
    assert masker.mask(f'login(password="{VALUE}")') == f'login(password="{VALUE}")'


@pytest.mark.parametrize("written", ["'<secret-1>'", '"<secret-1>"', "f'<secret-1>'"])
def test_a_value_comes_back_whatever_the_quotes_around_it(written):
    masked = Masker().mask_together(['PASSWORD = "it\'s{4-me"'])
    assert eval(masked.restore(written)) == "it's{4-me"


def test_the_ends_of_a_secret_that_pytest_shortened_are_masked():
    masker = Masker(lambda: [f'KEY = "{SERVICE_KEY}"'])
    line = f"assert '{SERVICE_KEY[:12]}...{SERVICE_KEY[-13:]}' == 'others...'"
    assert masker.mask(line) == "assert '<secret-1>...<secret-2>' == 'others...'"


def test_what_only_this_machine_has_is_masked_in_a_failure(monkeypatch):
    monkeypatch.setenv("LAB_PASSWORD", "From-env-77")
    masker = Masker(local=lambda: [f"HOST=lab\nDB_PASSWORD={VALUE}\n"])
    assert masker.mask(f"refused From-env-77, {VALUE}") == "refused <secret-1>, <secret-2>"


PIECES = [*BINDINGS, *"\"'([{}]),#=\\\n", '"""', "password", "login(", "a" * 60, "1!", "é", "..."]


@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_any_text_keeps_its_lines_and_is_the_same_with_its_values_back(pieces):
    text = "".join(pieces).replace("@", VALUE)
    masked = Masker(lambda: [FRAMEWORK, text]).mask_together([text])
    (result,) = masked.texts
    assert result.count("\n") == text.count("\n")
    for placeholder, value in masked.values.items():
        result = result.replace(placeholder, value)
    assert result == text
