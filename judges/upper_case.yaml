judge: upper_case
type: pattern
summary: Is a reply written in capitals?
metadata: {version: 1}

metrics:
  # Single letters are left out, since "I" and "A" are capitals in any text.
  upper_case:
    patterns: '\p{Lu}{2,}+(?!\p{Ll})'
    share_of: '[\p{Lu}\p{Ll}]{2,}'
    min_share: 0.8
    case_sensitive: true
