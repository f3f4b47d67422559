"""What search knows of languages: the words that say nothing of a subject, and English stems.

Those words are each language's function words, and chatter. All are spelled as search folds them:
in lower case, and without accents.
"""

import re
import threading
from collections import Counter
from collections.abc import Set
from functools import cache, lru_cache
from typing import Any

import apsw


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


STOP_WORDS = word_set(
    """a about after again all also am an and any are as at be because been before being both but by
    can could d did do does doing during each for from had has have having he her here hers herself
    him himself his how i if in into is it its itself just ll m me might more most must my myself no
    nor not of on once only or other our ours re s shall she should so some such t than that the
    their theirs them themselves then there these they this those through to too until ve very was
    we were what when where which while who whom whose why will with would you your yours"""
)

# Each word with the forms that no suffix rule leads back to it. A form that is as often another
# word is left out: bit, bore, bound, ground, lay, left, rose, wound, lives, leaves.
_IRREGULAR = """
    arise arose arisen, awake awoke awoken, beat beaten, become became, begin began begun,
    bend bent, bite bitten, bleed bled, blow blew blown, break broke broken, breed bred,
    bring brought, build built, burn burnt, buy bought, catch caught, choose chose chosen,
    cling clung, come came, creep crept, deal dealt, die died dies dying, dig dug, draw drew drawn,
    dream dreamt, drink drank drunk, drive drove driven, eat ate eaten, fall fell fallen, feed fed,
    feel felt, fight fought, find found, flee fled, fly flew flown flies, forbid forbade forbidden,
    forget forgot forgotten, forgive forgave forgiven, freeze froze frozen, get got gotten,
    give gave given, go goes went gone, grow grew grown, hang hung, hear heard, hide hid hidden,
    hold held, keep kept, kneel knelt, know knew known, lay laid, lead led, leap leapt,
    learn learnt, lend lent, light lit, lose lost, make made, mean meant, meet met,
    mistake mistook mistaken, overcome overcame, overpay overpaid, override overrode overridden,
    overwrite overwrote overwritten, pay paid, prove proven, rebuild rebuilt, repay repaid,
    resend resent, rewrite rewrote rewritten, ride rode ridden, ring rang rung, rise risen, run ran,
    say said, see saw seen, seek sought, sell sold, send sent, sew sewn, shake shook shaken,
    shine shone, shoot shot, show shown, shrink shrank shrunk, sing sang sung, sink sank sunk,
    sit sat, sleep slept, slide slid, speak spoke spoken, speed sped, spell spelt, spend spent,
    spill spilt, spin spun, spring sprang sprung, stand stood, steal stole stolen, stick stuck,
    sting stung, strike struck, swear swore sworn, sweep swept, swim swam swum, swing swung,
    take took taken, teach taught, tear tore torn, tell told, think thought, throw threw thrown,
    undergo underwent undergone, understand understood, undertake undertook undertaken,
    undo undid undone, wake woke woken, wear wore worn, weave wove woven, weep wept, win won,
    withdraw withdrew withdrawn, withhold withheld, write wrote written,
    analysis analyses, calf calves, child children, crisis crises, criterion criteria, foot feet,
    goose geese, grandchild grandchildren, half halves, index indices, knife knives, loaf loaves,
    man men, matrix matrices, mouse mice, person people, shelf shelves, thief thieves, tooth teeth,
    wife wives, wolf wolves, woman women"""
_BASES = {form: base for base, *forms in map(str.split, _IRREGULAR.split(",")) for form in forms}

_STEMMING = threading.Lock()

_CHATTER = word_set(
    """ah alright awesome bye cheers continue cool goodbye great haha hello hey hi hm hmm huh
    lgtm lol nah nope oh ok okay perfect please pls proceed really sorry sure thank thanks thx
    um wow yeah yep yes yup"""
)
_ENGLISH = STOP_WORDS | _CHATTER
_STOCK_PHRASE = re.compile(
    r"""\b(?: go\ (?:on|ahead|for\ it) | keep\ going | carry\ on | try\ (?:it\ |that\ )?again
    | (?:sounds|looks|seems|all|very|is|s)\ (?:good|fine|right|nice) | got\ it | makes\ sense
    | good\ (?:morning|afternoon|evening|night|job) | well\ done | no\ (?:problem|worries)
    | never\ mind | let.s(?:\ go)? | (?:so|very)\ much | thanks\ a\ lot
    | (?:do|try)\ (?:it|that|this)\ now )\b""",
    re.VERBOSE | re.IGNORECASE,
)

_FUNCTION_WORDS = {
    "Arabic": """في من الي علي عن ما ماذا هل هو هي هذا هذه ذلك ان كان كانت كم كيف متي اين مع او
        لا نعم""",
    "Chinese": """的 了 是 在 吗 呢 吧 啊 我 你 他 她 它 们 这 那 个 和 也 都
        就 什 么 怎 什么 怎么 这个 那个 我们 你们 他们 可以 好的 谢谢 谢""",
    "Dutch": """aan als bedankt ben bij dat de deze die dit een en er haar heb heeft het hij hoe
        ik in is ja je jij kan kun maar met mijn naar nee niet of om ook op te van voor waar
        wanneer was wat we welke wie wij ze zij zijn""",
    "French": """a au aux avec c ce ces cette combien comment d dans de des du elle en est et
        etait il ils j je l la le les leur ma mais merci mes mon ne non nous on ou oui par pas
        peux pour pourquoi qu quand que quel quelle quelles quels qui quoi s sa se ses son sont
        sur tu un une vous y""",
    "German": """aber als am an auch auf aus bei bin bitte da danke das dass dem den der des die
        diese dieser du ein eine einem einen einer eines er es fur habe haben hat ich ihr im in
        ist ja kann kannst man mein meine mich mir mit nach nein nicht noch oder sich sie sind
        um und uns vom von wann war warum was welche welcher welches wer werden wie wir wird wo
        wurde zu zum zur""",
    "Greek": """αλλα απο για δεν ειναι ενα η ηταν και με μια να ο οι οτι ποια ποιο ποιοσ που πωσ
        σε στη στην στο τα τη την τησ τι το τον του των""",
    "Hindi": """और कब कहाँ का कि किस की के कैसे को कौन क्या था थी थे ने पर में मैं यह वह से है
        हैं""",
    "Indonesian": """ada adalah anda apa apakah atau bagaimana bisa dalam dan dari dengan di ini
        itu kapan ke mana pada saya siapa tidak untuk yang""",
    "Italian": """a al alla che chi ci come con cosa da dei del della di dove e gli grazie ha ho
        i il in io l la le lo ma mi nel nella non per perche puoi qual quale quando quello
        questo si sono su un una uno""",
    "Polish": """a ale co czy dla do dziekuje gdzie i jak jaka jaki jakie jest ja kiedy kto na
        nie o od po sa sie tak ten to w z za ze""",
    "Portuguese": """a ao as com como da das de do dos e ela ele em essa esse esta este eu foi
        isso mas meu minha na nao no o obrigada obrigado onde os ou para pode por qual quando
        que quem se sim um uma voce""",
    "Romanian": """a al ale au ca cand care ce cine cu cum da de din e este eu fost in la lui
        mai nu o pe pentru sa se si sunt un unde""",
    "Russian": """а был была были было в вы где да для его ее и из или к как какая какие какои
        когда кто мне можешь мы на не нет но о он она они от по пожалуиста с спасибо ты у что
        это я""",
    "Spanish": """a al como con cual cuales cuando de del donde el ella en es esa ese eso esta
        este esto fue gracias ha la las le lo los me mi no o para pero por puedes que quien se
        si son su sus un una y yo""",
    "Swedish": """ar att av de den det du en ett for fran han har hon hur i inte ja jag kan med
        min nar nej och om pa som tack till vad var vem vi vilken""",
    "Turkish": """ama ben bir bu da de evet hangi hayir icin ile kac ki kim mi mu nasil ne nedir
        nerede o sen su tamam tesekkurler ve veya""",
    "Vietnamese": "cac cua duoc gi khi khong la mot nao nay nhung trong va voi",
}
_LANGUAGES = {name: word_set(words) for name, words in _FUNCTION_WORDS.items()}
_ALSO_ENGLISH = STOP_WORDS | word_set(
    """ada al ale als ama au aux ben bin c ca care ce chi ci cine co com come comment con cum
    da dan dat de del della den des di die dos dove du e el ella em en er es est et eu fur gi
    ha han hat ho hon im ini io j jest ki kim l la las lo los ma mai man mana met mi min mon
    mu na nay ne non nu o om op os pa par para pe per po pour s sa se sen si sim son su tack
    tak ten till um un va van var vi von w war y yang yo z"""
)
"""Words, names and abbreviations that English texts have too, so that they tell no language."""
_NEVER_ENGLISH = frozenset().union(*_LANGUAGES.values()) - _ALSO_ENGLISH


def is_a_name(stop_word: str) -> bool:
    """Whether its capitals make it a word of its own, as with `IT`, `WHO` and `Will`."""
    return stop_word == "Will" or (len(stop_word) > 1 and stop_word.isupper())


def stem(word: str) -> str:
    """One term for `pays`, `paying` and `paid`. A word in any other script stays as it is."""
    if not (word.isascii() and word.isalpha() and 2 < len(word) <= 40):
        return word
    return _stem_of_english(word)


@lru_cache(maxsize=16_384)
def _stem_of_english(word: str) -> str:
    with _STEMMING:
        [found] = _porter()(
            _BASES.get(word, word).encode(),
            apsw.FTS5_TOKENIZE_DOCUMENT,
            None,
            include_offsets=False,
            include_colocated=False,
        )
    return str(found)


@cache
def _porter() -> Any:
    return apsw.Connection(":memory:").fts5_tokenizer("porter", ["ascii"])


def other_language(words: Set[str]) -> frozenset[str] | None:
    """The function words of the language of a text with these words, unless that may be English."""
    if not (foreign := words & _NEVER_ENGLISH):
        return None
    found = Counter({name: len(words & its) for name, its in _LANGUAGES.items() if its & foreign})
    [(name, number)] = found.most_common(1)
    fewest = 2 if all(map(str.isascii, foreign)) else 1  # One may be a name, such as MIT.
    return _LANGUAGES[name] if number >= max(fewest, len(words & STOP_WORDS) + 1) else None


def filler_for(words: Set[str]) -> frozenset[str]:
    """The words that say nothing in a text that has these."""
    return _ENGLISH | other if (other := other_language(words)) else _ENGLISH


def without_stock_phrases(text: str) -> str:
    """Such as "sounds good" and "go ahead", whose words mean something elsewhere."""
    return _STOCK_PHRASE.sub(" ", text)
