"""Generates messages to the help desk of a made-up shop, each with the team that should answer.

No person wrote any of them. They are put together from the phrases below, and most also mention
another team's subject. Some recall an earlier problem, so that only the order of the words tells
which team is wanted now.
"""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from gradloom.core.data.table import Column, Table
from gradloom.core.nodes.initializers import unit_uniform

_DRAWS_A_ROW = 48
_SEED = 10
_TYPO_SHARE, _LOWER_CASE_SHARE, _TWO_REQUESTS_SHARE = 0.2, 0.25, 0.05

# [a|b] is a choice, and <name> is one of `_PARTS`.
_PARTS = {
    "item": "lamp|kettle|jacket|backpack|chair|blender|speaker|tent|clock|keyboard|toaster|bicycle",
    "parcel": "parcel|package|order|box|shipment",
    "day": "Monday|Tuesday|Wednesday|Thursday|Friday|last week|yesterday|the weekend",
    "span": "two days|three days|a week|ten days|two weeks|a month|ages",
    "sum": "9|15|20|35|48|60|120",
    "card": "card|credit card|bank account|debit card",
    "opening": "||||Hello, |Hi, |Good morning, |Sorry to bother you, but |Quick question: |Help! ",
    "closing": "|||| Thanks.| Please help.| What can I do?| Any advice?| Thank you!| Not happy.",
}
_REQUESTS = {
    "account": (
        "I [cannot|can't|am unable to] [log in|sign in|get into my account]",
        "I [forgot|lost|need to reset|want to change] my [password|user name|login]",
        "the [code|link|email] to [reset my password|sign in] never [arrived|came]",
        "[please|can you|how do I] [close|delete|unlock] my [account|profile]",
        "how do I [change|update] the [email|phone number|name] on my [account|profile]",
        "[somebody|someone] else [is using|has got into] my account",
        "the [site|app] says that my [password|email] is [wrong|not known]",
        "[stop|please stop] sending me [newsletters|emails|adverts]",
        "I am [locked out|logged out every time|blocked] [again|since <day>]",
    ),
    "billing": (
        "I was [charged|billed] [twice|too much|<sum> euros extra] for [my <parcel>|the <item>]",
        "my <card> [was declined|is not accepted|does not work] at the checkout",
        "[where is|I need|please send] [the|an] invoice for [the <item>|my <parcel>]",
        "the [price|total|tax] on my [bill|receipt] is [wrong|too high]",
        "my [voucher|discount code|gift card] [does not work|was not applied|is refused]",
        "there is a [payment|charge|fee] of <sum> euros that I do not recognise",
        "can I pay [in instalments|by transfer|later|with another card]",
        "why did you take <sum> euros from my <card>",
        "the [receipt|invoice] never [arrived|came]",
    ),
    "delivery": (
        "my [<parcel>|<item>] [has not arrived|never came|is late|is still not here]",
        "where is [my|the] [<parcel>|<item>]",
        "I have been waiting for [my <parcel>|the <item>] [for <span>|since <day>]",
        "the [courier|driver] left [it|my <parcel>] [at the wrong address|in the rain|next door]",
        "the tracking [link|number|page] [does not work|shows nothing|has not moved for <span>]",
        "can [you|I] change the [address|delivery date] [of my <parcel>|for the <item>]",
        "when will [you ship|you send|I get] [the <item>|my <parcel>]",
        "[do|can] you [ship|deliver] [abroad|on Sundays|to an island|by tomorrow]",
        "it says delivered but [nothing is here|I got nothing]",
    ),
    "repairs": (
        "[the|my] <item> [does not work|stopped working|is broken|broke after <span>]",
        "[the|my] <item> [makes a strange noise|smells burnt|gets very hot|will not turn on]",
        "[a screw|the handle|a button|the zip|the cable] [came off|is loose|is missing|snapped]",
        "can you [fix|repair|mend|look at] [my|the] <item>",
        "[is the <item> still under|how long is the|how do I use the] [warranty|guarantee]",
        "I need a [spare part|new battery|new cable] for [my|the] <item>",
        "there is a [crack|hole|leak|tear] in [my|the] <item>",
        "the <item> [will not|does not] charge [any more|at all]",
        "something is wrong with [my|the] <item>",
    ),
    "returns": (
        "I [want|would like] to [return|send back|exchange] [the <item>|my <parcel>]",
        "the <item> is [too small|too big|the wrong colour|not what I expected]",
        "[can I|how do I] get [a refund|my money back]",
        "I changed my mind about the <item>",
        "[where is|please send|I cannot print] the return label",
        "I sent the <item> back <span> ago and [have heard nothing|am still waiting]",
        "can I swap [it|the <item>] for another [size|colour|one]",
        "I [no longer need|do not want|do not like] the <item>",
        "my refund [has not arrived|is late|never came]",
    ),
}
# What went well, in the words that the requests use for what did not.
_ASIDES = (
    "I [logged in|signed in] without trouble",
    "I [opened my account|changed my password] <span> ago",
    "I paid <sum> euros with my <card>",
    "the [invoice|payment|price] was fine",
    "the <parcel> arrived [on time|quickly]",
    "the [courier|driver] was friendly",
    "the <item> works well",
    "you repaired my old <item> last year",
    "I have never returned anything",
    "thanks for the last refund",
    "I ordered a <item> <span> ago",
    "I have been a customer for years",
)
_SHAPES = (
    "{request}",
    "{request}",
    "{aside}, [but|and yet|but now] {request}",
    "{aside}. {request}",
    "{request}, [although|even though] {aside}",
    "[last time|last month|at first] {earlier}, [but now|and now|but this time] {request}",
    "[I wrote|I told you] that {earlier}. That is [solved|sorted]. [Now|Today] {request}",
    "{request}. [Ignore|Forget] [my note|what I said] that {earlier}",
)
_QUESTION = re.compile(r"\[?(can|how|where|when|why|do|is)\b")
_ORDER = re.compile(r"\[(please|stop)\b")


def help_desk(rows: int) -> Table:
    teams, written = sorted(_REQUESTS), dict[str, tuple[str, int]]()
    draws = unit_uniform([_SEED], 2 * rows * _DRAWS_A_ROW).reshape(-1, _DRAWS_A_ROW)
    for number, row in enumerate(draws.tolist()):
        if len(written) < rows:
            text = _message(teams[team := number % len(teams)], iter(row))
            written.setdefault(re.sub(r"\W", "", text.lower()), (text, team))
    texts, answers = zip(*written.values(), strict=True)
    labels, places = np.unique(texts, return_inverse=True)
    message = Column("message", "text", places.astype(np.int32), labels.tolist())
    target = Column("team", "category", np.array(answers, np.int32), teams)
    return Table([message, target], suggested_target=target.name)


def _message(team: str, draws: Iterator[float]) -> str:
    def pick(choices: Sequence[str]) -> str:
        return choices[math.ceil(next(draws) * len(choices)) - 1]

    request, others = pick(_REQUESTS[team]), _REQUESTS[pick(sorted(_REQUESTS))]
    earlier = pick([x for x in others if not _QUESTION.match(x) and not _ORDER.match(x)])
    shape = pick(_SHAPES).replace("{request}.", "{request}" + ".?"[bool(_QUESTION.match(request))])
    if next(draws) < _TWO_REQUESTS_SHARE:  # either team could answer, so no model is always right
        shape = pick(("{request}, and {earlier}", "{earlier}, and {request}"))
    body = shape.format(request=request, aside=pick(_ASIDES), earlier=earlier)
    is_question = _QUESTION.match(request) and body.endswith(request)
    text = f"<opening>{body}{'?' if is_question else '.'}<closing>"
    text = re.sub(r"\[(.*?)\]", lambda found: pick(found[1].split("|")), text)
    text = re.sub(r"<(\w+)>", lambda found: pick(_PARTS[found[1]].split("|")), text)
    text = re.sub(r"(^|[.!?] )[a-z]", lambda found: found[0].upper(), text)
    if next(draws) < _TYPO_SHARE:
        at = math.ceil(next(draws) * (len(text) - 1)) - 1
        if text[at : at + 2].isalpha():
            text = text[:at] + text[at + 1] + text[at] + text[at + 2 :]
    return text.lower().rstrip(".") if next(draws) < _LOWER_CASE_SHARE else text
