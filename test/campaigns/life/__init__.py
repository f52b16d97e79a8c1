"""A campaign that lives a database's life at random, and checks what ces made of it.

A history is a list of steps. The modules of draws/ choose each step by looking at the database
as it is then, but a step holds all that it needs, so a history can be cut down and run again.
The modules of oracle/ judge it, knowing only what the manual says.

Names carry the identity that a consumer would track by other means. Table "t3" stays "t3" as
"t3_7", and so do its columns: "k" is for keys, "c" for data, "g" for generated ones, and "s" for
private ones, each of whose values holds the word SECRET.
"""
