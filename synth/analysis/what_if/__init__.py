"""What each kind of fault would cost a collective, and what each upgrade would gain."""
