import random
import string

import pytest

from spacekit import RefusedError
from spacekit.core import credentials
from tests.support import GITHUB_TOKEN, notes_space, random_text

BASE32 = string.ascii_uppercase + "234567"
URL_SAFE = string.ascii_letters + string.digits + "-_"
BASE64 = string.ascii_letters + string.digits + "+/"
HEX = "0123456789abcdef"
BEGIN = "-----BEGIN {}PRIVATE " + "KEY-----"


def real(seed):
    def tail(length, *alphabet):
        return random_text(length, *alphabet, seed=seed)

    return [
        "AKIA" + tail(16, BASE32),
        "ASIA" + tail(16, BASE32),
        "aws_secret_access_key = " + tail(40),
        f'"SecretAccessKey": "{tail(40)}"',
        "ghp_" + tail(36),
        "gho_" + tail(36),
        f"ghs_{tail(6, string.digits)}_eyJ{tail(30)}.{tail(300)}.{tail(86, URL_SAFE)}",
        "AQ." + tail(50, URL_SAFE),
        f"ABSK{tail(127, BASE64)}=",
        f"bedrock-api-key-{tail(1100, BASE64)}==",
        "spacekit_" + tail(52).lower(),
        f"github_pat_{tail(22)}_{tail(59)}",
        "sk-" + tail(48),
        "sk-proj-" + tail(120, URL_SAFE),
        "sk-ant-api03-" + tail(95, URL_SAFE),
        "AIza" + tail(35, URL_SAFE),
        f"xoxb-{tail(12, string.digits)}-{tail(13, string.digits)}-{tail(24)}",
        f"https://hooks.slack.com/services/T0A1B2C3D/B0E4F5G6H/{tail(24)}",
        "sk_live_" + tail(24),
        "rk_test_" + tail(99),
        f"eyJ{tail(30)}.eyJ{tail(60)}.{tail(43, URL_SAFE)}",
        f"{BEGIN.format('RSA ')}\n{tail(64)}\n{tail(64)}",
        f"{BEGIN.format('')}\\n{tail(64)}\\n",
        f"{BEGIN.format('RSA ')}\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,3F\n\n{tail(64)}",
        f"postgresql://app:{tail(12)}@db.internal/main",
        f"redis://:{tail(12)}@cache:6379",
        f"postgres://me@corp.com:{tail(12)}@db/main",
        f"postgres://me:x{tail(5)}/@{tail(5)}@db/main",
        f"postgres://me:12#{tail(8)}@db/main",
        f"jdbc:postgresql://db/main?user=a&password={tail(12)}",
        f"https://{tail(40, HEX)}@github.com/x",
        "one\\nghp_" + tail(36),
        "k%3Dsk-" + tail(48),
        "k\\u003dghp_" + tail(36),
        "\x1b[32mghp_" + tail(36),
        "TOKEN_ghp_" + tail(36),
        f"DefaultEndpointsProtocol=https;AccountName=shop;AccountKey={tail(86, BASE64)}==",
        f"Endpoint=sb://shop.example/;SharedAccessKeyName=a;SharedAccessKey={tail(43, BASE64)}=",
        f"SharedAccessSignature=sv=2022-11-02&sp=r&sig={tail(42)}%2B%3D",
        *(f"gl{kind}-{tail(20, URL_SAFE)}" for kind in ("pat", "rt", "dt", "cbt", "ft", "soat")),
        "glptt-" + tail(40, HEX),
        f"xoxc-{tail(12, string.digits)}-{tail(13, string.digits)}-{tail(64, HEX)}",
        f"xoxd-{tail(30)}%2F{tail(60)}",
        f"xwfp-{tail(12, string.digits)}-{tail(32, HEX)}",
        "1//0" + tail(99, URL_SAFE),
        "ya29." + tail(99, URL_SAFE),
        "GOCSPX-" + tail(28, URL_SAFE),
        "whsec_" + tail(32, BASE64),
        "hf_" + tail(34, string.ascii_letters),
        "npm_" + tail(36),
        "AWS_SECRET_KEY=" + tail(40, BASE64),
        "AWS_SECRET=" + tail(40, BASE64),
        f'aws.secretKey: "{tail(40, BASE64)}"',
        f"postgres://me:12/{tail(8)}@db/main",
        f"postgresql+asyncpg://kim.lee:5432/{tail(8).lower()}@db/main",
        f"https://me:123/X{tail(8)}@git.example.com",
        "https://me:8472/" + "zk3qp9x" + "@git.example.com",
        f"redis://a:6379/0,redis://:{tail(12)}@b",
        f"postgres://me:.*{tail(12)}@db",
        f"smb://corp;me:{tail(12)}@files",
        f"postgres://<user>:{tail(12)}@db",
        f"postgres://shop:shop{tail(8)}@localhost",
        f"https://{tail(20)}:{tail(20)}@example.com",
        f"mysql://app:{tail(16)}-password@db/app",
        "mysql://app:" + "-".join(tail(20, string.ascii_lowercase)[n::4] for n in range(4)) + "@db",
    ]


@pytest.mark.parametrize("seed", range(20))
def test_real_formats_are_found_and_redacted(seed):
    for secret in real(seed):
        for text in (secret, f"Use ({secret}) # pragma: allowlist secret", f"密钥是{secret}。"):
            assert credentials.first(text), secret[:12]
            assert not credentials.first(credentials.redact(text))
            assert secret not in credentials.redact(text)


@pytest.mark.parametrize(
    "text, left",
    [
        (f"sk_live_{random_text(24)}.", "[redacted]."),
        (f"glrt-{random_text(40)}.01.{random_text(9, HEX)}.", "[redacted]."),
        (f"AWS_SECRET_KEY={random_text(40)}", "AWS_SECRET_KEY=[redacted]"),
        (f"AccountKey={random_text(86)}==;A=b", "AccountKey=[redacted];A=b"),
    ],
    ids=["Stripe", "GitLab", "AWS", "Azure"],
)
def test_the_whole_secret_is_redacted_and_its_label_is_kept(text, left):
    assert credentials.redact(text) == left


@pytest.mark.parametrize("suffix", ["EXAMPLE", "xxxx", "_example", "-your-key-here"])
def test_a_real_key_cannot_dress_as_a_placeholder(suffix):
    assert credentials.first(GITHUB_TOKEN + suffix)
    assert credentials.first(f"sk-proj-{random_text(60)}{suffix}")


@pytest.mark.parametrize(
    "text",
    [
        "AKIAIOSFODNN7EXAMPLE",
        "aws_secret_access_key = wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
        "ghp_abc123",
        "ghp_" + "x" * 36,
        "ghp_" + "abc123" * 6,
        "ghp_" + "abcdefghijklmnopqrstuvwxyz0123456789",
        "sk-ant-api03-your-anthropic-api-key-goes-right-here",
        "sk-proj-" + "X" * 48,
        "xoxb-1234567890-1234567890123-your-token-here",
        "postgresql://user:password@localhost/db",
        "postgresql://postgres:postgres@localhost/db",
        "postgresql://app:${DB_PASSWORD}@db/main",
        "https://user:<token>@example.com",
        "https://user:$TOKEN@example.com",
        "postgres://u:$DB_PASS1@db",
        "postgres://user:your_password_goes_here@db",
        "jdbc:postgresql://db/main?user=a&password=secret",
        "http://localhost:5173/@vite/client and http://localhost:${PORT}/@scope/name",
        "amqp://app:****@queue",
        "https://example.com:8443?mail=a@example.com",
        "ssh://git@example.com:22/repo.git",
        f"{BEGIN.format('')}\n...\n-----END",
        f"It starts with {BEGIN.format('RSA ')} and goes on for several lines.",
        "risk-" + random_text(40, HEX),
        f"commit {random_text(40, HEX)}, order 550e8400-e29b-41d4-a716-446655440000",
        "benchmark_test_ParseLargeJsonDocuments",
        "SLOVAKIA2024Q3BRATISLAVA01",
        *(
            f"{word}{random_text(36, HEX)}.pdf"
            for word in ("stock_live_", "walkthroughs_", "smoke_check_test_", "pnpm_", "task-ant-")
        ),
        f"data:image/png;base64,{random_text(20)}AIza{random_text(60)}",
        "http://10.0.0.1//" + random_text(60),
        "docker://nginx:1.25@sha256:" + random_text(64, HEX),
        "oci://registry:5000/Nginx:1.25@sha256:" + random_text(64, HEX),
        "https://shop.example.com?at=10:30&email=ann@example.com",
        "https://shop.example.com#at=10:30&email=ann@example.com",
        "官网https://a.example，联系人:bob@c.example",
        "官网https://a.example:8443，联系人:bob@c.example",
        "{'site':'https://a.example','mail':'bob@c.example'}",
        "[Shop](https://a.example),mailto:bob@c.example",
        "http://[::1]:5173/@vite/client",
        "http://registry:4873/pkg@1.2.3 and http://api:8080/users/Ann@example.com",
        "git+https://git.example.com:8443/Shop.git@main",
        "postgres://db:5432/main?user=ann@example.com",
        *(f"Server=db;Password={regex};" for regex in ("[^;]+", "(.*?)", r"(?P<p>\S+)", r"\w{8}")),
        "postgres://app:[^@]+@db",
        "mysql://app:choose-a-password@db/app",
        "mysql://app:ChooseAPassword@db/app",
        "mysql://app:pick_something_long@db/app",
        "postgres://shop:shop@localhost",
        "postgres://shop:shop_dev@db",
        "AccountName=shop;AccountKey=<your-key>;AccountKey=" + "x" * 86 + "==",
        "AccountName=devstoreaccount1;AccountKey=Eby8vdM02xNO" + random_text(74) + "==",
        "AWS_SECRET_KEY=wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
        "glrt-your-runner-token-goes-here",
        "The password policy is strict, and the secret of good tea is patience.",
    ],
)
def test_placeholders_and_prose_pass(text):
    assert credentials.first(text) is None


@pytest.mark.parametrize(
    "form",
    [
        *("password: {}", "DB_PASSWORD={}", "export PGPASSWORD='{}'", '{{"password": "{}"}}'),
        *("My password is {}.", "**Password:** {}", "client_secret = `{}`", "Passwort: {}"),
        *("Server=db;Pwd={};Port=1", "SECRET_KEY := “{}”", "db_pass: {}\nuser: ann"),
        *("DB_PASSWORD_PROD={}", "The password for the wifi was {}", "mysql --password {}"),
    ],
)
@pytest.mark.parametrize(
    "value",
    [
        *("Hunter2xyz!", "Tr0ub4dor3xyz", "#Gl4cier9", "kq83hdw02n", "v8Kq2mXz", "1987mike"),
        *("Müller2024", "!Summer2024", "k[7Q.w2/Zp(4x=R9", "qWzRkPmXvTbN"),
    ],
)
def test_an_assigned_password_is_found_and_its_label_is_kept(form, value):
    assert credentials.redact(form.format(value)) == form.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "Forgot the password: send a reset link",
        "The password is required, and the secret is patience.",
        "Password: 12-characters or more",
        "password = os.environ['DB_PASSWORD2']",
        "password=settings.db2.password",
        "password = new_password2",
        "password: ${DB_PASSWORD_2} or $PASS2 or <password123> or {{ vault_pw2 }}",
        "password: changeme123, secret: your-secret-here, PASSWORD=********",
        "secret: tls-cert-2031",
        "secret: arn:aws:secretsmanager:eu-west-1:123456789012:secret:db",
        "password: argon2id",
        "The password is 2FA-protected.",
        "Boarding pass: LH1234, season-pass: Gold2031",
        *("Reset password: JIRA-4821", "Reset password: 10:30am", "The password is SHA-256"),
        "pwd: C:\\Users\\ann2",
    ],
)
def test_what_is_said_about_a_password_passes(text):
    assert credentials.first(text) is None


def test_a_session_id_may_hold_a_prefix_inside_a_word(open_space):
    session = "smoke_check_test_" + random_text(32, HEX)
    with open_space(notes_space()).run("a", session=session) as run:
        assert run.remember(f"Seen in {session}.")


def test_a_refused_secret_is_repeated_nowhere(open_space, caplog):
    space = open_space(notes_space())
    with space.run("a", inputs={"question": f"Keep {GITHUB_TOKEN}"}) as run:
        with pytest.raises(RefusedError, match="GitHub token") as caught:
            run.remember(f"Token: {GITHUB_TOKEN}")
        replies = [
            run.call("remember", {"text": GITHUB_TOKEN}),
            run.call("remember", {"text": "Fine.", "key": GITHUB_TOKEN}),
            run.call("remember", {"text": "Fine.", "replaces": GITHUB_TOKEN}),
            run.call("remember", {"text": "Fine.", GITHUB_TOKEN: "x"}),
            run.call(GITHUB_TOKEN, {}),
        ]
    assert all(reply.refused for reply in replies)
    assert space.store.entries() == []
    everything = [caught.value, replies, run.events, space.traces.events(), caplog.text]
    assert GITHUB_TOKEN[4:] not in repr(everything)


@pytest.mark.slow
def test_the_quick_look_hides_nothing_from_a_rule():
    chance, found = random.Random(0), []
    for secret in real(0):
        for end in range(len(secret) + 1):  # Each rule's shortest match is among these.
            before, after = chance.choices(["", " ", "é", "\\n", "%20", "\ud800", "茶:"], k=2)
            text = f"{before}{secret[:end]}{after}\n` | "
            found.append(list(credentials.find(text)))
            # The whole secret further on makes sure that its rule is tried.
            tried = credentials.find(text + secret)
            assert found[-1] == [one for one in tried if one.start < len(text)]
    assert {one.kind for each in found for one in each} == credentials.KINDS
