import subprocess
import sys
import time

import pytest

from spacekit.core import credentials
from spacekit.core.credentials import SensitiveSpan
from spacekit.core.personal_data import BY_DEFAULT, KINDS, find, redact
from tests.support import GITHUB_TOKEN, everything, notes_space

WRITTEN = {
    "card": [
        "4242 4242 4242 4242",
        "4242424242424242",
        "4111-1111-1111-1111",
        "4111 - 1111 - 1111 - 1111",
        "4111.1111.1111.1111",
        "41111111 11111111",
        "5555\xa05555\u202f5555\u20094444",
        "5555\u20115555\u20135555\u20104444",
        "４２４２　４２４２　４２４２　４２４２",
        "٤٢٤٢٤٢٤٢٤٢٤٢٤٢٤٢",
        "2223 0031 2200 3222",
        "3782 822463 10005",
        "3782 8224 6310 005",
        "378282246310005",
        "3056 930902 5904",
        "4222222222222",
        "4222 222 222 222",
        "6205 5000 0000 0000 004",
        "6205500000000000004",
    ],
    "iban": [
        "DE89 3704 0044 0532 0130 00",
        "DE 89 37040044 0532013000",
        "de89370400440532013000",
        "gb82 west 1234 5698 7654 32",
        "BE68-5390-0754-7034",
        "BE68 5390 0754 7034",
        "NO93\xa08601\xa01117\xa0947",
        "FR14 2004 1010 0505 0001 3M02 606",
        "MT84 MALT 0110 0001 2345 MTLC AST0 01S",
    ],
    "us-ssn": ["536-90-4399", "536 90 4399", "536.90.4399", "５３６－９０－４３９９"],
    "email": [
        "kim@example.com",
        "Kim.Lee+shop@mail.example.co.uk",
        "o'brien@example.org",
        "josé@müller.example",
        "иван@пример.рф",
        "12345@163.com",
        "ｋｉｍ＠ｅｘａｍｐｌｅ．ｃｏｍ",
    ],
    "phone": [
        "+14155552671",
        "+1 (415) 555-2671",
        "+1.4155552671",
        "+44 (0)20 7946 0958",
        "+33 6 12 34 56 78",
        "＋８１ ９０ １２３４ ５６７８",
        "0044 20 7946 0958",
        "00 33 6 12 34 56 78",
        "00442079460958",
        "(415) 555-2671",
        "415-555-2671",
        "415.555.2671",
        "415-555-2671x12",
        "1-800-555-0199",
        "020 7946 0958",
        "07400 123456",
        "06.12.34.56.78",
        "0171 2345678",
        "090-1234-5678",
        "0412 345 678",
    ],
}
AROUND = [
    "{}",
    "Use ({}), please.",
    "It is {}.",
    "Use '{}' or **none**",
    "Since 2024 {} from now on",
    "{} 12/28 123",
    "号码是{}谢谢",
    "{}입니다",
]


def found(text, kinds=KINDS):
    return [(kind, text[start:end]) for kind, start, end in find(text, kinds)]


@pytest.mark.parametrize("kind, data", [(kind, data) for kind in KINDS for data in WRITTEN[kind]])
def test_each_way_of_writing_is_found_exactly(kind, data):
    for around in AROUND:
        assert found(around.format(data)) == [(kind, data)], around


@pytest.mark.parametrize(
    "text, left",
    [
        ("4242 4242 4242 4242 123", "[redacted] 123"),
        ("4242424242424242 1228", "[redacted] 1228"),
        ("4242-4242-4242-4242-12/28", "[redacted]-12/28"),
        ("5001 4242 4242 4242 4242", "5001 [redacted]"),
        ("4111 1111 1111 1111 5555 5555 5555 4444", "[redacted] [redacted]"),
        ("Card No.4242424242424242", "Card No.[redacted]"),
        ("one\\n4242424242424242", "one\\n[redacted]"),
        ("BE68 5390 0754 7034 BIC GKCCBEBB", "[redacted] BIC GKCCBEBB"),
        ("+1 415 555 2671 24 hours a day", "[redacted] 24 hours a day"),
        ("kim@example.com: hello", "[redacted]: hello"),
        ("mailto:kim@example.com?subject=Hi", "mailto:[redacted]?subject=Hi"),
        ("https://a.example/?to=kim@example.com", "https://a.example/?to=[redacted]"),
        ("https://a.example，联系人:bob@c.example", "https://a.example，联系人:[redacted]"),
        ("Write to 用户@example.com", "Write to [redacted]"),
        ("SSN: 536904399", "SSN: [redacted]"),
        ("My social security number is 536904399.", "My social security number is [redacted]."),
        ('{"phone_number": "4155552671"}', '{"phone_number": "[redacted]"}'),
        ("Call me at 555-123-4567.", "Call me at [redacted]."),
        ("Tel. 030 / 1234567", "Tel. [redacted]"),
        ("手机号码是13800138000。", "手机号码是[redacted]。"),
    ],
)
def test_the_words_around_decide_and_are_kept(text, left):
    assert redact(text, KINDS) == left


@pytest.mark.parametrize(
    "text",
    [
        "Order 536904399, order 4155552671, #14155552671, 0049301234, 402-1234567-1234567",
        "ORD-4155552671, ORD-415-555-2671, INV-536-90-4399, ORD-4242424242424242",
        "id_4242424242424242, 4242424242424242a, 42424242424242424242",
        "4111 1111 1111 1112, DE89 3704 0044 0532 0130 01, 666-12-3456, 123-456-7890",
        "2031-05-12, 12.05.2031, 05/12/2031, 05.12.31 10.30, 2031-05-12T10:30:00+02:00",
        "Mon, 12 May 2031 10:00:00 +0200, at 10:00 44 20 7946",
        "4.10.1, 120.0.6099.109, 10.415.555.2671, 1.0.0+14155552671",
        "192.168.100.200, 10.0.0.1:8080, 2001:db8::8a2e:370:7334",
        "42424242-4242-4242-4242-424242424242, 550e8400-e29b-41d4-a716-446655440000",
        "de89370400440532013000ab12cd34ef, 9f4242424242424242c1",
        "$4,155,552,671.00, 1 299,00 €, +1,500.00, +49.3012345, 4242.424242424242",
        "0.4242424242424242",
        "ISBN 978-0-306-40615-7, 0-306-40615-2, 0306406152, 9780306406157",
        "git@github.com:org/repo, ssh -T git@github.com, deploy@host.example.com:/srv",
        "postgres://app:password@db.example.com/main, https://kim@example.com/repo",
        "pkg@1.2.3, pkg@1.2.3-rc.final, @scope/pkg@latest, logo@2x.png, getty@tty1.service",
        "Phone order 4155552671, an iPhone 4155552671, SSN missing on order 536904399",
        "Phone: 2031-05-12 10:30, mobile 192.168.100.200, phone 356938035643809",
    ],
)
def test_other_numbers_and_names_pass(text):
    assert found(text) == []


@pytest.mark.parametrize(
    "start",
    ["194635260", "194635260000", "194635260000000", "2031051210300", "203105121030000"],
)
def test_a_timestamp_passes_whatever_its_last_digit(start):
    assert found(", ".join(f"{start}{last}" for last in range(10))) == []


def test_a_bar_code_passes_though_it_has_the_checksum_of_a_card():
    assert found("4000000000006") == []


def test_only_the_given_kinds_are_found_and_in_order():
    text = "415-555-2671, kim@example.com, 536-90-4399, 415-555-2672"
    assert [kind for kind, _ in found(text)] == ["phone", "email", "us-ssn", "phone"]
    assert list(find(text, ["email", "card"])) == [SensitiveSpan("email", 14, 29)]
    assert found(text, []) == []


def test_redacting_takes_credentials_too():
    text = f"{GITHUB_TOKEN} of kim@example.com, {GITHUB_TOKEN}@example.com"
    assert redact(text, ["email"]) == "[redacted] of [redacted], [redacted]"
    assert redact(text, []) == credentials.redact(text)


@pytest.mark.parametrize(
    "kind, loaded", [("email", []), ("card", ["stdnum"]), ("phone", ["phonenumbers"])]
)
def test_a_kind_loads_only_its_library(kind, loaded):
    code = (
        "import sys; from spacekit.core.personal_data import redact;"
        f"redact('kim@example.com, 4242424242424242, +14155552671', ['{kind}']);"
        "print([name for name in ('stdnum', 'phonenumbers') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == str(loaded)


@pytest.mark.parametrize(
    "unit",
    [
        "4",
        "4 ",
        "4-",
        "4000 ",
        "00 1",
        "+1 ",
        "(",
        "a",
        "a@",
        "a.",
        "a'",
        "好",
        "tel ",
        " ",
        "pwd=",
        "secret: a1",
    ],
)
def test_repetitive_text_takes_no_quadratic_time(unit):
    started = time.process_time()
    redact(unit * (100_000 // len(unit)) + "@example.com", [*KINDS, *BY_DEFAULT])
    assert time.process_time() - started < 10


CARD = "4111 1111 1111 1111"


@pytest.mark.parametrize(
    "settings, text, is_refused",
    [
        ("", f"Card {CARD}", True),
        ("", f"Pays with {CARD.replace(' ', '-')}.", True),
        ("", f"Her Visa is {CARD.replace(' ', '')}.", True),
        ("", f"Order {CARD.replace(' ', '')}", False),
        ("", "Card 4111 1111 1111 1112", False),
        ("", f"Parcel 9400 {CARD} 22", False),
        ("", f"Parcel {CARD} 9400 22", False),
        ("", f"Valid to 12/2031 {CARD} 12/31 123", True),
        ("refuse: [card]", f"Order {CARD.replace(' ', '')}", True),
        ("refuse: [email]", f"Card {CARD}", True),
        ("refuse: []", f"Card {CARD}", False),
        ("refuse: []", "password: Hunter2xyz!", True),
        ("", "DB_PASSWORD=Tr0ub4dor3xyz", True),
    ],
)
def test_what_is_refused_is_also_masked_in_the_trace(open_space, settings, text, is_refused):
    space = open_space(notes_space(settings))
    with space.run("a", inputs={"question": text}) as run:
        run.recall(text)
        assert run.call("remember", {"text": text}).refused == is_refused
    assert everything(space).count(text) == (0 if is_refused else 3)


@pytest.mark.parametrize("key, text", [("card", CARD.replace(" ", "")), ("password", "Hunter2xyz")])
def test_a_key_can_say_what_a_text_is(open_space, key, text):
    with open_space(notes_space()).run("a") as run:
        assert run.call("remember", {"text": text, "key": key}).refused
        assert not run.call("remember", {"text": text, "key": "order"}).refused
