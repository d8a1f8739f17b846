"""How the reports on a review are recognised, so that only an earlier one is written over."""

from stepsmith.outputs import Kind, marked_by

PAGE = Kind(
    "a review page of Stepsmith's",
    marked_by(rb'<h1>Stepsmith review</h1>|<meta name="generator" content="Stepsmith'),
)
JUNIT = Kind("a JUnit report of Stepsmith's", marked_by(rb'<testsuite [^>]*name="stepsmith '))
TRACE = Kind(
    "a traceability table of Stepsmith's",
    marked_by(rb"\A(\xef\xbb\xbf)?requirement,case,step,test,line,file,"),
)
