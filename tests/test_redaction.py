"""What is hidden in a text, and what is left alone. Every secret here is made up."""

import html
import json
from urllib.parse import quote, quote_plus

import pytest

from pytest_pmu.redaction import DistinctNames, Secrets
from pytest_pmu.tracebacks import exception_in, without_exception_text

TOKEN = "mk7Qz9Lw2Xv8Rt5Yb3Nc6Hd1"
ODD = "k9 \"x'<é&\\/Zq7\t+w4"
LINES = ["MIIEvQIBADANBgkq4kiG9w0BAQEFAASC", "BKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"]
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *LINES, "-----END PRIVATE KEY-----"])
VARIABLES = {
    "API_TOKEN": TOKEN,
    "ODD_PASSWORD": ODD,
    "SIGNING_KEY": PEM,
    "PGPASSWORD": "hunter2",
    "SECRET_KEY_BASE": "several-plain-made-up-words",
    "DATABASE_URL": "postgres://app:Pw8%40n4Tz@db.example.invalid/shop",
    "CHAT_WEBHOOK_URL": "https://chat.example.invalid/hooks/T0Zz81Kq44Mm90Xx",
    "CLOUD_CREDENTIALS": json.dumps({"type": "service_account", "id": "Ab3De6Gh9Jk2Mn5Pq8"}),
    # None of these may change any text.
    "TOKENIZERS_PARALLELISM": "false",
    "POSTGRES_PASSWORD": "postgres",
    "SECRET_KEY": "test",
    "OTHER_SECRET": "instructions",
    "APP_SECRET": "test_secret_key_rotation",
    "SSH_AUTH_SOCK": "/tmp/ssh-Xy12Ab34/agent.77",
    "PWD": "/home/user1/shop2",
    "GIT_AUTHOR_NAME": "A. N. Other 3rd",
    "TOKEN_FILE": "/run/secrets/token1",
    "AUTH_URL": "https://login.example.invalid/oauth2",
    "CACHE_KEY": "3f2a9c1d3f2a9c1d",
    "MAX_TOKEN": "10000000",
}


@pytest.fixture(scope="module")
def hide():
    secrets = Secrets()
    secrets.learn(VARIABLES.items())
    return secrets.hide


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"bad token {TOKEN}.", "bad token {API_TOKEN}."),
        (f"assert '{TOKEN[:8]}...{TOKEN[-9:]}' == 1", "assert '{API_TOKEN}...{API_TOKEN}' == 1"),
        (f"cut: {TOKEN[:15]}", "cut: {API_TOKEN}"),
        ("tried hunter2, several-plain-made-up-words", "tried {PGPASSWORD}, {SECRET_KEY_BASE}"),
        ("refused Pw8@n4Tz or Pw8%40n4Tz", "refused {DATABASE_URL} or {DATABASE_URL}"),
        (VARIABLES["DATABASE_URL"], "postgres://app:***@db.example.invalid/shop"),
        ("POST /hooks/T0Zz81Kq44Mm90Xx", "POST /hooks/{CHAT_WEBHOOK_URL}"),
        ("no id Ab3De6Gh9Jk2Mn5Pq8", "no id {CLOUD_CREDENTIALS}"),
        (f"line 2: {LINES[1]}", "line 2: {SIGNING_KEY}"),
        (repr(PEM), "'-----BEGIN PRIVATE KEY-----{SIGNING_KEY}-----END PRIVATE KEY-----'"),
        (
            repr(PEM.replace(LINES[0], "0" * 64)),
            "'-----BEGIN PRIVATE KEY-----***-----END PRIVATE KEY-----'",
        ),
        ("redis://:x@example.invalid", "redis://:***@example.invalid"),
        ("amqp://me:a@b@example.invalid/r.git@v1", "amqp://me:***@example.invalid/r.git@v1"),
        ("amqp://me:a/b+c@example.invalid", "amqp://me:***@example.invalid"),
        ("'amqp://me:abc...xyz@example.invalid'", "'amqp://me:***@example.invalid'"),
        (
            "'amqp://me:abc...invalid' != 'amq...xyz@e.invalid'",
            "'amqp://me:***...invalid' != 'amq...***@e.invalid'",
        ),
        ("https://Zz81Kq44Mm90XxT0a@example.invalid", "https://***@example.invalid"),
        (
            "https://example.invalid/?a=1&access_token=x&b=2",
            "https://example.invalid/?a=1&access_token=***&b=2",
        ),
        ("host=db password=x user=me", "host=db password=*** user=me"),
        ("PGPASSWORD='a b' psql", "PGPASSWORD='***' psql"),
        ("up --password=x --api-token y -v", "up --password=*** --api-token *** -v"),
        ("['up', '--token', 'x']", "['up', '--token', '***']"),
        ("curl -u me:x -H 'Authorization: Bearer y'", "curl -u me:*** -H 'Authorization: Bearer ***'"),
        ("{'client_secret': 'Zq81Kk44x'}", "{'client_secret': '***'}"),
        ("NPM_TOKEN=Zq81Kk44x npm ci", "NPM_TOKEN=*** npm ci"),
    ],
)
def test_a_secret_is_hidden_and_the_rest_stays(hide, text, shown):
    assert hide(text) == shown
    assert hide(shown) == shown


@pytest.mark.parametrize(
    "escaped",
    [
        *(str, repr, ascii, json.dumps, html.escape, quote, quote_plus),
        lambda text: repr(text.encode()),
        lambda text: text.encode("unicode_escape").decode(),
    ],
)
def test_an_escaped_secret_is_hidden(hide, escaped):
    assert hide(escaped(ODD)).strip("b'\"") == "{ODD_PASSWORD}"


@pytest.mark.parametrize(
    "text",
    [
        "tests/postgres/test_db.py::test_secret_key_rotation[false-test-10000000]",
        "test_lexer.py::TestToken::test_utf8_names[token=NAME]",
        "Pmu-Accept: test_a.py::test_secret_key_rotation +5% instructions=+2%",
        "/home/user1/shop2/a.py, /tmp/ssh-Xy12Ab34/agent.77, /run/secrets/token1, by A. N. Other 3rd",
        "commit 3f2a9c1d3f2a9c1d of service_account",
        "https://login.example.invalid/oauth2 https://example.invalid:5000/image@sha256 http://localhost:80...",
        "git+ssh://git@example.invalid:org/shop.git@v1",
        "token = self._next_token_from_stream",
        "token = read_token2(stream)",
        "connect(password=settings.password, token=tokens[0])",
        'headers = {"token": f"{prefix}:{token}"}',
        "unexpected token: end of input",
        """print("token=" + token, input('Password: ', stream=None))""",
        "pip install --user -U . --no-password-prompt",
    ],
)
def test_ordinary_text_is_left_alone(hide, text):
    assert hide(text) == text


@pytest.mark.parametrize(
    "unit",
    ["://a:", "://", "a", "token=", "--a-", "--token ", "...", TOKEN[:7], "a.py:", "?a_", "password=a"],
)
def test_a_long_hostile_text_ends(hide, unit):
    """Quadratic time would take hours."""
    assert hide(f"::=@ {unit * (300_000 // len(unit))}(")


def test_names_that_differ_only_in_a_secret_stay_apart():
    names = DistinctNames()
    given = [names.of(f"test[x://me:{password}@example.invalid]") for password in "abab"]
    assert given == ["test[x://me:***@example.invalid]", "test[x://me:***@example.invalid#2]"] * 2


def test_a_traceback_keeps_its_types_and_places():
    output = (
        "a/b.py:3: in <module>\n    load()\nE   shop.Refused: one\nE   two\nFAILED t.py::t - assert 'three'"
    )
    assert exception_in(output) == "shop.Refused at b.py:3"
    assert without_exception_text(f"{output}\n(ValueError: four)").splitlines() == [
        *("a/b.py:3: in <module>", "    load()", "E   shop.Refused", "FAILED t.py::t - ", "(ValueError")
    ]


def test_a_secret_that_is_an_ordinary_word_is_hidden_in_what_a_test_said():
    secrets = Secrets()
    secrets.learn([("DB_PASSWORD", "swordfish"), ("DATABASE_URL", "pg://app:changeme@db.example.invalid")])
    said = "OSError: 'swordfish' and changeme failed in test_a.py::test_swordfish, for swordfishes"
    assert secrets.hide_in_quote(said) == (
        "OSError: '{DB_PASSWORD}' and {DATABASE_URL} failed in test_a.py::test_swordfish, for swordfishes"
    )


@pytest.mark.parametrize("name", ["PRIVATEKEY", "DB_PW", "ADMINPASS", "GCP_CREDS", "STRIPE_SK"])
def test_a_name_may_be_abbreviated_or_run_together(name):
    secrets = Secrets()
    secrets.learn([(name, "Zq9made7up3"), ("PWD", "/home/user1/shop2"), ("OLDPWD", "/home/user1/shop3")])
    assert secrets.hide("Zq9made7up3 in /home/user1/shop3") == f"{{{name}}} in /home/user1/shop3"


@pytest.mark.parametrize(
    "text",
    [
        "Command '['curl', '-u', 'admin:X']' failed",
        "Command '['curl', '--user', 'admin:X']' failed",
        "AccountName=a;AccountKey=X;EndpointSuffix=example.invalid",
        "Server=example.invalid;Uid=a;Pwd={X}",
        "jdbc:oracle:thin:scott/X@example.invalid:1521/x",
        "https://hooks.example.invalid/services/T0/B0/X",
    ],
)
def test_a_credential_in_a_list_or_a_connection_string(hide, text):
    assert hide(text.replace("X", "Zq9made7up3")) == text.replace("X", "***")


@pytest.mark.parametrize(
    "text", ["http://example.invalid:8080?to=a@example.invalid", "run --user 1000:1000 it"]
)
def test_a_number_after_a_colon_is_no_password(hide, text):
    assert hide(text) == text
