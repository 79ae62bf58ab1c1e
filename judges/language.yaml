judge: language
type: language
summary: Is a reply in the language that the target names?
sought: in_language
metadata: {version: 1}

language: "{{target}}"

names: {
  afrikaans: af, albanian: sq, amharic: am, arabic: ar, armenian: hy, azerbaijani: az, basque: eu,
  belarusian: be, bengali: bn, bosnian: bs, bulgarian: bg, catalan: ca, chinese: zh, croatian: hr, czech: cs,
  danish: da, dutch: nl, english: en, esperanto: eo, estonian: et, finnish: fi, french: fr, galician: gl,
  georgian: ka, german: de, greek: el, gujarati: gu, hebrew: he, hindi: hi, hungarian: hu, icelandic: is,
  indonesian: id, irish: ga, italian: it, japanese: ja, kannada: kn, kazakh: kk, khmer: km, korean: ko,
  lao: lo, latin: la, latvian: lv, lithuanian: lt, macedonian: mk, malay: ms, malayalam: ml, mandarin: zh,
  marathi: mr, mongolian: mn, nepali: ne, norwegian: no, persian: fa, polish: pl, portuguese: pt, punjabi: pa,
  romanian: ro, russian: ru, serbian: sr, sinhala: si, slovak: sk, slovenian: sl, spanish: es, swahili: sw,
  swedish: sv, tagalog: tl, tamil: ta, telugu: te, thai: th, turkish: tr, ukrainian: uk, urdu: ur,
  vietnamese: vi, welsh: cy, zulu: zu,
}
