def write_report(trace):
    pass
