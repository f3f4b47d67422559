"""The words that say nothing of a subject: each language's function words, and chatter.

All are spelled as search folds them: in lower case, and without accents.
"""

import re
from collections import Counter
from collections.abc import Set

from spacekit.search.english import STOP_WORDS


def _each(words: str) -> frozenset[str]:
    return frozenset(words.split())


_CHATTER = _each(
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

_OTHER_LANGUAGES = {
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
_LANGUAGES = {name: _each(words) for name, words in _OTHER_LANGUAGES.items()}
_ALSO_ENGLISH = STOP_WORDS | _each(
    """ada al ale als ama au aux ben bin c ca care ce chi ci cine co com come comment con cum
    da dan dat de del della den des di die dos dove du e el ella em en er es est et eu fur gi
    ha han hat ho hon im ini io j jest ki kim l la las lo los ma mai man mana met mi min mon
    mu na nay ne non nu o om op os pa par para pe per po pour s sa se sen si sim son su tack
    tak ten till um un va van var vi von w war y yang yo z"""
)
"""Words, names and abbreviations that English texts have too, so that they tell no language."""
_TELLING = frozenset().union(*_LANGUAGES.values()) - _ALSO_ENGLISH


def other_language(words: Set[str]) -> frozenset[str] | None:
    """The function words of the language of a text with these words, unless that may be English."""
    if not (telling := words & _TELLING):
        return None
    found = Counter({name: len(words & its) for name, its in _LANGUAGES.items() if its & telling})
    [(name, number)] = found.most_common(1)
    fewest = 2 if all(map(str.isascii, telling)) else 1  # One may be a name, such as MIT.
    return _LANGUAGES[name] if number >= max(fewest, len(words & STOP_WORDS) + 1) else None


def filler_for(words: Set[str]) -> frozenset[str]:
    """The words that say nothing in a text that has these."""
    return _ENGLISH | other if (other := other_language(words)) else _ENGLISH


def without_stock_phrases(text: str) -> str:
    """Such as "sounds good" and "go ahead", whose words mean something elsewhere."""
    return _STOCK_PHRASE.sub(" ", text)
