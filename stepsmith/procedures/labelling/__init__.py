"""Reading a document by labels, where the rules cannot.

`pieces` cuts a document's blocks into the pieces that get a label. `asking` has a model give each a
role and a case, `doubts` finds what a person should check, `store` keeps both in a file beside the
document, and `cases` builds the cases from the labels and the document's own words.
"""
