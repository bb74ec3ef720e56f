"""English words that the tokeniser and the ranking treat specially."""

_STOP_WORDS = """
a about above after again all also am an and any are as at be because been before being below between both but
by can could d did do does doing down during each few for from further had has have having he her here hers
herself him himself his how i if in into is it its itself just ll m me more most my myself no nor not of off
on once only or other our ours ourselves out over own re s same she should so some such t than that the their
theirs them themselves then there these they this those through to too under until up ve very was we were what
when where which while who whom whose why will with would you your yours
"""

# Forms that a stemmer cannot trace: a question asks "did she buy", and its answer says "bought".
_IRREGULAR = """
become:became begin:began:begun break:broke:broken bring:brought build:built buy:bought catch:caught
child:children choose:chose:chosen come:came draw:drew:drawn drink:drank drive:drove:driven eat:ate:eaten
fall:fell feel:felt find:found fly:flew:flown forget:forgot:forgotten get:got:gotten give:gave:given
go:went:gone:goes grow:grew:grown hear:heard hold:held keep:kept know:knew:known lead:led lose:lost make:made
man:men mean:meant meet:met pay:paid ride:rode run:ran say:said see:saw:seen sell:sold send:sent shoot:shot
sing:sang sleep:slept speak:spoke:spoken spend:spent swim:swam take:took:taken teach:taught tell:told
think:thought throw:threw:thrown wear:wore win:won woman:women write:wrote:written
"""

_TIME_TERMS = """
yesterday today tonight tomorrow ago last next week weekend month year recent sinc
monday tuesday wednesday thursday friday saturday sunday
"""

EVERYDAY_WORDS = """
anyone anything ask bad call day everyone feel find get give go good great guy help hope know let like look
love make maybe mean morning need new nice night now one people please really say see someone something sure
take talk tell thank thing think time today tomorrow tonight try use want way well work yesterday
"""
"""Most documents have them, so they say nothing of whether a message is about one."""

_MONTHS = "january february march april may june july august september october november december"

STOP_WORDS = frozenset(_STOP_WORDS.split())
BASE_FORMS = {form: forms.split(":")[0] for forms in _IRREGULAR.split() for form in forms.split(":")[1:]}
TIME_TERMS = frozenset(_TIME_TERMS.split())
"""Stemmed, as `terms` returns them."""
MONTHS = _MONTHS.split()
