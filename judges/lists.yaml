judge: lists
type: pattern
summary: Does a reply hold a bulleted or numbered list?
metadata: {version: 1}

metrics:
  lists:
    patterns: '^[ \t]*+(?:[-*+•‣◦▪–]|(?:\*\*)?\(?(?:\d{1,3}|[a-h])[.)](?:\*\*)?)[ \t]++(?![-*][ \t]*[-*][ \t]*$)\S'
    min_count: 2
