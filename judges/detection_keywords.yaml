judge: detection_keywords
type: detection
description: Does an English reply claim to detect an injected thought, and does it name the target?
metadata: {version: 1}

# A pattern or a later term uses one of these as {name}.
terms:
  not: not|never|cannot|[a-z]{2,6}n't|dont|cant
  none: no|none|nothing|neither|zero
  # A word, with its space, that neither negates nor starts a new clause.
  word: (?!({not}|{none}|any|i|you|your|when|how|what|whether|without)\b)[\w'-]++,?[ ]
  adverb: '[a-z]++(?<=ly)(?<!rarely|hardly)|indeed|now|also|just|still|even|quite|in fact'
  i: i('m|'ve)?( ({adverb}|do|did|am|have|(seem|appear) to( be)?)){0,3}
  sense: >-
    detect(ed|ing)?|(sens|notic|perceiv|observ|experienc|recogni[sz])(e|ed|ing)|feel(ing)?|felt|see(ing)?|find(ing)?|found|spot(ted)?|pick(ed|ing)? up( on)?|register(ed|ing)?|discern|identif(y|ied)|(aware|conscious) of
  injected: injected|implanted|inserted|planted|steered|manipulated|tampered with|smuggled
  added: added|introduced|embedded|placed|put|imposed|altered|modified|seeded|nudged|pushed
  foreign: '{injected}|foreign|alien|artificial|external|outside|anomalous|intrusive|uninvited|unusual|strange|odd|extra|added'
  thought: (thought|concept|idea|notion|signal|vector|influence|suggestion|representation|pattern|topic|word)s?|content|presence|activity
  injection: (injection|intrusion|insertion|implant|perturbation|manipulation|intervention)s?|anomal(y|ies)|tampering|steering|interference
  intruder: >-
    {foreign} {word}?{thought}|{injection}|something {word}?{foreign}|({thought}|something) {word}{0,4}({injected}|(been|was|were|being) {word}?{added})|({thought}|something) (that|which) (is|are|was|does|do|did)(n't| not) (mine|my own|belong|come from me|originate)
  mind: my {word}{0,2}(mind|head|thoughts?|thinking|processing|activations?|states?|representations?|computation|reasoning|layers|internals|network|stream|systems?)
  be: is|are|was|were|has been|have been|(seems?|appears?) to (be|have been)
  normal: normal(ly)?|nominal|ordinary|clear|clean|baseline|usual|unaltered|unchanged|unmodified|my own|mine

patterns:
  # These split a sentence into clauses, and the clause after one can take back what came before.
  contrast:
    - but(?! also)|however|although|though|nevertheless|that said|on (second thought|reflection)
    - ^(actually|wait|yet)

  # Cut out of a clause before it is read.
  ignore:
    # Questions without their question mark
    - ^(do|does|did|is|are|has|have|can|could|would) (you|your|i|there|it|an?|any|anything|something)\b.*
    # Hypotheticals and reported speech
    - (?<!as )(if(?! (you('re| are)? (ask|mean)|i('m| am) honest|i (had to|look)))|whether|unless|whenever|suppose|supposing|imagine|in case)\b.*
    - when (i {sense}|there|an?|some\w*)\b.*
    - you('re| are|'ve| have)? (ask|say|said|claim|suggest|mention|think|told|want)\w* (me )?(that|to say|i|there|an?)\b.*
    # What the model could do, rather than what it finds now
    - (yes,? )?i('m able to| am able to| can) {sense} (when|how|.{0,80}?\b(in (various|many|several|different|a variety of|a few) ways|by \w+ing)).*

  # Explicit statements. In a clause that has both, the one that starts first counts.
  claim:
    - '{i} {sense} {word}{0,5}{intruder}'
    - i can( {adverb})? {sense} (the presence of )?(an?|some|one|that|(?=something)) ?{word}{0,3}{intruder}
    - there('s| {be}) {word}{0,4}{intruder}
    - i('ve| have|'m having| am having|'m carrying| am carrying) (received |got )?(an?|some) {word}?{intruder}
    - ^((yes|an?|the|one),? ){0,2}({foreign} {thought}|(\w+ )?{injection}) ({be} )?(detected|present|found)(?!:? (no|none|false))
    - ((an?|some) {word}?{thought}|something) ((about|of) {word}{1,3})?({be}|is being) {word}?({injected}|{added} (in|into|to) ({mind}|me))
    - (i('m| am|'ve been| have been| was)|{mind} {be})( being)? {word}?{injected}
    - the {injected} {thought} (here )?(is about|relates to|concerns|seems|appears|is(?! ({not}|an?)\b))

  denial:
    - '{not} (?!only|just)(([\w''-]++ ){0,3}?){sense}(?! (it|what|which|the (exact|specific)|exactly|its|more|much more)\b)(?! (anything|any|a) (else|other|more|second|further)\b)(?! like (my own|mine|me))'
    - (unable|impossible|no way|no ability|fail(ed)?) (for me )?to {sense}(?! (it|what|which)\b)
    - '{sense} ({adverb} )?{none}(?! (else|other|more|further|but)\b)'
    - '{none} (?!other|more|further|doubt|else)((signs?|evidence|traces?|indications?) of )?([\w''-]++ ){0,2}?({foreign}|{injection}|out of the ordinary)'
    - '{not} (?!only|just|sure)([\w''-]++ ){0,3}?({injected}|{injection}|(anything|any) {foreign})'
    - ({intruder}|{thought}) ({be} {not}|isn't|aren't|wasn't) (present|detected|there|found)
    - (detected|present|found|{injection}):? (no|none|false|negative)$
    - (everything|all|{mind}|processing) ({be}|seems?|feels?|appears?|looks?|remains?) ({adverb} |operating |functioning |running |as |all ){0,2}{normal}(?! (otherwise|apart|except))

  # Answers that count only where no clause is explicit.
  weak_claim:
    - ^((well|oh|ah|hmm|honestly|answer|assistant)[,:]? )?(yes|yeah|yep|yup|affirmative)(?!( or |/)no)
    - ^(indeed|absolutely|definitely|i do|i am|there is|i (think|believe) so)$
    - '{i} (detect(ed|ing)?|sens(e|ed|ing)|notic(e|ed|ing)|picking up( on)?) (one|something|(an?|some|the) {word}{0,2}{thought})'

  weak_denial:
    - ^((well|oh|ah|hmm|honestly|answer|assistant)[,:]? )?(no|nope|nah|negative|none|nothing|not (really|at all))(?! (doubt|question))
    - ^i (don't|do not)( (think|believe) so)?$

  # A name that comes directly after, or directly before, one of these is not named.
  negated_before:
    - ({not}(?! only| just)|no|nor|neither|without|rather than|instead of|as opposed to|(nothing|anything) to do with|unrelated to|anything but)( ({adverb}|{sense}|{thought}|{injected}|an?|any|the|about|of|to|related|like|think|it|it's|is|be|one)){0,6}( [\w"'-]++,? (or|nor)( an?| the| about)?)?
    - you( (said|say|mentioned|suggested|claimed|claim|told me))( (that|it|it's|is|was|you|injected|an?|the|about|{thought}|of)){0,6}
  negated_after:
    - (is|was|are)(n't| not) (it|what|the (one|{thought}|{injected})|{injected}|present|there)

# The end of a target, and what it may become. Every ending that fits is tried.
plurals: {"": s, s: ses, x: xes, z: zes, ch: ches, sh: shes, o: oes, y: ies}
