"""Pure decisions: a message and the time go in, commands come out. No I/O and no clock."""
