// Places nodes in columns, so that every link runs from left to right.

/** @import { Link, Topology } from "./api.js" */
/** @typedef {{ column: number, row: number }} Place */

/**
 * A link that spans several columns gets a place of its own in each, so that it crosses no node.
 * @param {Topology} topology
 * @returns {{ places: Map<string, Place>, routes: { link: Link, places: Place[] }[] }}
 */
export function layOut({ nodes, links }) {
  /** @type {Map<string, Place>} */
  const places = new Map();
  /** @type {(name: string) => Place} */
  const place = (name) => {
    const known = places.get(name);
    if (known) return known;
    const made = { column: 0, row: 0 };
    places.set(name, made);
    made.column = Math.max(0, ...links.filter(({ to }) => to === name).map(({ from }) => place(from).column + 1));
    return made;
  };
  nodes.forEach(({ name }) => place(name));
  for (const [name, source] of places) {
    const readers = links.filter(({ from }) => from === name).map(({ to }) => place(to).column - 1);
    if (source.column === 0 && readers.length) source.column = Math.min(...readers);
  }

  const routes = links.map((link) => {
    const [from, to] = [place(link.from), place(link.to)];
    const length = Math.max(0, to.column - from.column - 1);
    const between = Array.from({ length }, (_, index) => ({ column: from.column + 1 + index, row: 0 }));
    return { link, places: [from, ...between, to] };
  });
  const steps = routes.flatMap(({ places }) => places.slice(1).map((to, index) => ({ from: places[index], to })));
  const all = [...new Set([...places.values(), ...steps.map(({ to }) => to)])];
  for (let column = 0; all.some((it) => it.column >= column); column++) {
    const wishes = all
      .filter((it) => it.column === column)
      .map((it) => ({ it, wish: Math.min(...steps.filter(({ to }) => to === it).map(({ from }) => from.row)) }));
    let free = 0;
    for (const { it, wish } of wishes.sort((a, b) => (a.wish === b.wish ? 0 : a.wish - b.wish))) {
      it.row = Number.isFinite(wish) ? Math.max(free, wish) : free;
      free = it.row + 1;
    }
  }
  return { places, routes };
}
