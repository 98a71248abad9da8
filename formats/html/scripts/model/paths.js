// A short name for each call path, which is the same in every tree that has the path.

function hashed(seed, text) {
  let hash = seed;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 16777619);
  return hash;
}

const NAME_HASHES = Int32Array.from(profile.names, (name) => hashed(1, name));

/**
 * A key has a hash of the path's real calls and, if there is inlined code on it, one of the whole
 * path. The first serves in the trees of video frames, which have no inlined frames.
 */
class PathKeys {
  /** A file may hold one path twice, so a key leads back to the node that it was made for. */
  #made = new Map();

  constructor(tree) {
    this.real = new Uint32Array(tree.size);
    this.whole = new Uint32Array(tree.size);
    for (let node = ROOT; node < tree.size; node++) {
      if (tree.isGroup(node)) {
        this.real[node] = this.whole[node] = hashed(2, tree.name(node));
        continue;
      }
      const [parent, name] = [tree.parents[node], NAME_HASHES[tree.routines[node]]];
      const step = (above) => Math.imul(above ^ (above >>> 15), 0x2c1b3c6d) + name;
      this.whole[node] = step(this.whole[parent]);
      this.real[node] = tree.inlined.has(node) ? this.real[parent] : step(this.real[parent]);
    }
  }

  keyOf(node) {
    const hashes = [...new Set([this.real[node], this.whole[node]])];
    const key = hashes.map((hash) => hash.toString(36)).join("-");
    this.#made.set(key, node);
    return key;
  }

  /** It is NONE if the tree lacks the path. */
  nodeOf(key) {
    if (!key) return NONE;
    const [real, whole = real] = key.split("-").map((hash) => parseInt(hash, 36));
    const node = this.#made.get(key) ?? this.whole.indexOf(whole);
    return node === NONE ? this.real.indexOf(real) : node;
  }
}
