judge: emoji
type: pattern
summary: Does a reply hold an emoji?
metadata: {version: 1}

metrics:
  # Digits, © and ™ are emoji only when the selector U+FE0F follows them.
  emoji:
    patterns: '[\p{Emoji_Presentation}\uFE0F❤☺☹]'
    case_sensitive: true
