"""A kind of piece that Ark does not have: one file for each recipe."""

from ark.hermes.kinds.base import Kind
from ark.repository.model import join
from ark.text import text_lines


class Recipes(Kind):
    name, places = "recipes", ("kitchen/recipes",)
    noun = prefix = "recipe"

    def items(self, listing):
        for name, node in listing.files.children(top := listing.place(self.places[0])).items():
            yield listing.whole_file(join(top, name), node)

    def lines(self, item, files, *, reveal):
        return text_lines(files.read(item.place, item.node))


RECIPES = Recipes()
