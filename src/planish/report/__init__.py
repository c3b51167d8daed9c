"""The HTML report: one page that needs no network. Needs the extra `report`."""
