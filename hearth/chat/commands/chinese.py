"""The commands in Chinese, simplified and traditional. Each is put into the English that the grammar reads."""

import re
import unicodedata

NUMERALS = dict(zip("零一二两兩三四五六七八九", (0, 1, 2, 2, 2, 3, 4, 5, 6, 7, 8, 9), strict=True))
WORDS = {
    "分[钟鐘]": "minutes",
    "小[时時]|[钟鐘][头頭]": "hours",
    "天": "days",
    "[周週]|星期": "weeks",
    "今天": "today",
    "昨天": "yesterday",
    "[决決]定|[决決]策": "decision",
    "事[实實]": "fact",
    "偏好": "preference",
    "[笔筆][记記]": "note",
    "[暂暫]停": "pause",
    "恢[复復]": "resume",
    "[运運]行": "run",
    "[删刪]除|取消": "delete",
    "每日|今日": "daily",
    "每[周週]|本[周週]": "weekly",
    "每月|本月": "monthly",
}
HALVES = {"hours": ("30", "minutes"), "days": ("12", "hours"), "weeks": ("84", "hours")}
_TASK, _ROUTINE, _AMBIENT = "任[务務]", "(?:例行任[务務]|定[时時]任[务務]|提醒)", "主[动動]模式"
_ON, _OFF = "(?:[开開][启啟]|打[开開])", "[关關][闭閉]"
_COLON, _REST = r"\s*[:：]\s*", "(?P<rest>.*)"
_NUMBER = r"\s*[#＃]?(?P<digits>\d{1,15})"
_SPAN = (
    r"\s*(?P<count>[\d零一二两兩三四五六七八九十]{1,4}|半)\s*[个個]?"
    r"(?P<word>分[钟鐘]|小[时時]|[钟鐘][头頭]|天|[周週]|星期)"
)
_QUIET = "(?:保持)?(?:安[静靜]|[静靜]音|[闭閉]嘴|[别別][说說][话話])(?:一?[点點]|一下)?"
_CODE = r"(?:[\s:：]*(?P<digits>\d[0-9a-f]{7}))?"
# Chinese marks a question with a particle or a word, and often with no question mark. Nor does it put a space after
# 记住, so without a separator only what looks like a plain statement counts.
_ASKS = "[?？吗嗎呢么麼没沒]"
_STATEMENT = (
    rf"(?:[\s:：,，]++|(?![了的])(?!.*(?:怎[么麼样樣]|什[么麼]|如何|哪|[帮幫]我|功能)))(?P<rest>.++)(?<!{_ASKS})"
)
# These are the whole message, up to its closing punctuation.
WHOLE = {
    "[帮幫]助": "help",
    r"你?[还還]?[记記]得(?:些?什[么麼]|哪些)": "what do you remember",
    r"(?:[关關][于於])(?P<rest>.+?)[,，\s]*你?[还還]?[记記]得些?什[么麼]": "what do you remember about {rest}",
    "(?:忘[记記掉]|忘了)我": "forget me",
    "[总總][结結]一下|[补補][课課]": "catch me up",
    f"[总總][结結](?:一下)?最近{_SPAN}": "catch me up on the last {count} {word}",
    "[总總][结結](?:一下)?(?P<word>今天|昨天)": "catch me up since {word}",
    r"(?:是的?|[确確][认認定])(?:[\s:：,，]*(?P<digits>\d[\d\s,，]{0,80}))?": "yes {digits}",
    "不|否|不要|取消": "no",
    f"(?:批准|同意){_CODE}": "approve {digits}",
    f"拒[绝絕]{_CODE}": "deny {digits}",
    "[为為]什[么麼]": "why",
    "[预預]算": "budget",
    "控制[台臺]": "console",
    "[设設][置定]|工具": "settings",
    r"(?:分享|共享)[给給到]\s*[#＃](?P<rest>\S*\w)": "share with #{rest}",
    "停止(?:分享|共享)": "stop sharing",
    f"(?:停止|停下|停)(?:{_TASK})?": "stop",
    f"(?:停止|取消){_TASK}(?:{_NUMBER})?": "stop task {digits}",
    "[继繼][续續]|重[试試]": "go on",
    f"(?:[继繼][续續]|重[试試]){_TASK}(?:{_NUMBER})?": "go on with task {digits}",
    f"(?:{_TASK})?(?:[状狀][态態]|[进進]度)": "status",
    f"{_TASK}{_NUMBER}\\s*的?(?:[状狀][态態]|[进進]度)": "status of task {digits}",
    f"(?:我的)?{_TASK}(?:列表)?": "tasks",
    f"(?:我的)?{_ROUTINE}(?:列表)?": "routines",
    f"(?P<word>[暂暫]停|恢[复復]|[运運]行|[删刪]除|取消){_ROUTINE}(?:{_NUMBER})?": "{word} routine {digits}",
    _QUIET: "be quiet",
    _QUIET + _SPAN: "be quiet for {count} {word}",
    "取消[静靜]音|恢[复復][发發]言|可以[说說][话話]了": "speak again",
    _ON + _AMBIENT: "go ambient",
    _OFF + _AMBIENT: "ambient off",
    "退出" + _AMBIENT: "ambient opt out",
    "加入" + _AMBIENT: "ambient opt in",
    f"{_AMBIENT}(?:[状狀][态態])?": "ambient status",
    f"{_AMBIENT}日[志誌]": "ambient log",
    f"(?:{_AMBIENT}|正式)上[线線]": "go live",
    "未[决決]事[项項]|待[办辦](?:事[项項])?": "what's open",
    "[简簡][报報]": "brief me",
    "(?P<word>[每今]日|[每本][周週月])回[顾顧]": "{word} reflection",
    "[结結]束[会會][话話]": "close session",
    _ON + "共[鸣鳴]": "resonance on",
    _OFF + "共[鸣鳴]": "resonance off",
    r"(?:[设設][置定]|我的)[时時][区區][\s:：为為是]*(?P<rest>[!-~]*[0-9A-Za-z])": "set time zone to {rest}",
}
# These begin a message of any length.
OPENING = {
    f"[记記][住下][\\s:：,，]*(?P<word>[决決][定策]|事[实實]|偏好|[笔筆][记記]){_COLON}{_REST}": (
        "remember {word}: {rest}"
    ),
    f"[记記](?:住|下(?=[\\s:：])){_STATEMENT}": "remember: {rest}",
    f"(?:忘掉|忘[记記](?=[\\s:：])){_STATEMENT}": "forget: {rest}",
    f"新?{_TASK}{_COLON}{_REST}": "task: {rest}",
    f"{_TASK}{_NUMBER}{_COLON}{_REST}": "task {digits}: {rest}",
    f"[设設][置定]指令{_COLON}{_REST}": "set instructions: {rest}",
    f"[设設][置定][语語][气氣]{_COLON}{_REST}": "set tone: {rest}",
}
LONGEST_WHOLE = 500  # characters, of a command that is the whole message, in either language
_POLITE = r"[\W_]{0,20}(?:[请請]你?|麻[烦煩]你?)?"
_WHOLE = [(re.compile(rf"{_POLITE}(?:{form})吧?[\W_]*"), english) for form, english in WHOLE.items()]
_OPENING = [(re.compile(_POLITE + form, re.DOTALL), english) for form, english in OPENING.items()]


def in_english(text: str) -> str:
    """Unchanged, unless it is a command in Chinese. What a command carries is left as it was written."""
    if text.isascii():
        return text
    for form, english in _WHOLE * (len(text) < LONGEST_WHOLE) + _OPENING:
        if found := form.fullmatch(text):
            parts = found.groupdict("")
            word = next((meaning for word, meaning in WORDS.items() if re.fullmatch(word, parts.get("word", ""))), "")
            digits = unicodedata.normalize("NFKC", parts.get("digits", ""))
            count, word = (
                HALVES.get(word, ("1", word)) if parts.get("count") == "半" else (_count(parts.get("count", "")), word)
            )
            return english.format(rest=parts.get("rest"), word=word, digits=digits, count=count).strip()
    return text


def _count(written: str) -> str:
    tens, has_ten, ones = written.rpartition("十")
    digits = [*((tens or "1") if has_ten else ""), *(ones or "0")]
    return "".join(str(NUMERALS.get(digit) if digit in NUMERALS else unicodedata.digit(digit, 0)) for digit in digits)
