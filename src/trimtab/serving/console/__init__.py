"""The operator console: pages that the server renders, and plain forms.

A page is a function of a `Visit`, with a template in `templates/` that extends `shell.html` and
takes its fields from `forms.html` and its tiles and tables from the reports' `parts.html`:

    def show(visit):
        return visit.render("thing.html", thing=visit.engine.thing())

    def change(visit):
        with visit.form.checking():  # an InputError becomes a mark on its field
            visit.engine.change_thing(visit.form.text("name", required=True))
            return visit.done("/console/thing", "It is changed.")  # with Undo, if it can be
        return show(visit)  # with what was typed

    PAGES = (page("/console/thing", show), action("/console/thing", change))  # see `site.py`

The content security policy allows no inline script or style.
"""
