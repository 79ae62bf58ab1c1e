judge: answer_match
type: answer
summary: Which answer does a reply name first, the target or another?
metadata: {version: 1}

terms:
  not: not(?! only| just)|never|isn't|aren't|wasn't|weren't|can't|cannot|couldn't|wouldn't|don't|doesn't|didn't
  link: an?|the|in|at|on|by|from|to|be|been|it|it's|is|was|answer|think|believe|say|called|named|located|born|really|actually|exactly|quite|even

patterns:
  # A name that comes directly after, or directly before, one of these is not the answer.
  negated_before:
    - ({not}|nor|neither|rather than|instead of|as opposed to|unlike|anything but|other than)( {link}){0,5}(( [\w"'-]++,){0,3} [\w"'-]++,? (or|nor)( {link}){0,2})?
    - (mistaken(ly)?|wrongly|incorrectly|(many|some|most)( people)?|you (might|may)) (for|think|assume|believe|say|guess|thought|assumed|believed)( (that|{link})){0,5}
  negated_after:
    - (is|was|are|were)(n't| not) (it|right|correct|true|the (\w+ )?(answer|one|capital))
    - (is|was|would be) (wrong|incorrect|a (common )?(mistake|misconception))
    - \? (no|nope)(?=[,.!]|$)

plurals: {"": s, s: ses, x: xes, z: zes, ch: ches, sh: shes, o: oes, y: ies}
