// Nodes of a custom op's tree, in the compiled tier. gpu/abi/ordered.h defines the tree.
#pragma once

#include "fold/fields.cuh"
#include "fold/warp.cuh"
#include "gpu/abi/ordered.h"

namespace gr
{

template <class Item> struct Node {
    Item item;
    uint32_t is_filled; // As a bool, it would be packed and unpacked with its padding.
};

// Without GAPS, `b` may be filled only if `a` is. An op cannot trap, so it runs on unfilled items
// too: behind a branch it would fetch its constants afresh, and overlap no other join.
template <bool GAPS = true, class Op, class Item>
GR_DEVICE Node<Item> join(const Op &op, Node<Item> a, const Node<Item> &b)
{
    const Item both = op(a.item, b.item);
#pragma unroll
    for (int w = 0; w < Item::WORDS; w++) {
        const uint32_t with_b = GAPS && !a.is_filled ? b.item.words[w] : both.words[w];
        a.item.words[w] = b.is_filled ? with_b : a.item.words[w];
    }
    if constexpr (GAPS) a.is_filled |= b.is_filled;
    return a;
}

template <class Item> GR_DEVICE Item item_of_lane(Item item, int lane)
{
#pragma unroll
    for (int w = 0; w < Item::WORDS; w++)
        item.words[w] = __shfl_sync(ALL_LANES, item.words[w], lane);
    return item;
}

template <class Item> GR_DEVICE Node<Item> node_of_lane(const Node<Item> &node, int lane)
{
    return {item_of_lane(node.item, lane), __shfl_sync(ALL_LANES, node.is_filled, lane)};
}

// Nodes in shared memory, as a plane for each word. Unless FLAGGED, all must be filled.
template <class Item, bool FLAGGED> struct SharedNodes {
    uint32_t *words;
    int pitch;

    GR_DEVICE void put(int i, const Node<Item> &node) const
    {
#pragma unroll
        for (int w = 0; w < Item::WORDS; w++) words[w * pitch + i] = node.item.words[w];
        if constexpr (FLAGGED) words[Item::WORDS * pitch + i] = node.is_filled;
    }

    GR_DEVICE Node<Item> get(int i) const
    {
        Node<Item> node;
#pragma unroll
        for (int w = 0; w < Item::WORDS; w++) node.item.words[w] = words[w * pitch + i];
        node.is_filled = FLAGGED ? words[Item::WORDS * pitch + i] : 1;
        return node;
    }
};

// The tree above the tiles of a piece, which come one by one. It works as a binary counter does: a
// node of 2^level tiles waits at that level for the one after it.
template <class Op, int TEAMS> class Stack
{
    using Item = typename Op::Item;

  public:
    // The words are for all the teams of a warp.
    GR_DEVICE Stack(const Op &op, uint32_t *words) : op(op), words(words) {}

    // Adds tile number `tile`. If it is the last, returns the root.
    GR_DEVICE Node<Item> add(Node<Item> node, uint32_t tile, bool is_last)
    {
        const uint32_t carries = tile & ~(tile + 1);
        node = take(node, is_last ? ~0U : carries);
        if (!is_last && node.is_filled) {
            at(__popc(carries)).put(0, node);
            waiting |= carries + 1;
        }
        return node;
    }

    // Removes the nodes at some levels, and puts them before `node`.
    GR_DEVICE Node<Item> take(Node<Item> node, uint32_t levels)
    {
#pragma unroll 1
        for (uint32_t left = waiting & levels; left; left &= left - 1)
            node = join(op, at(__ffs(left) - 1).get(0), node);
        waiting &= ~levels;
        return node;
    }

  private:
    GR_DEVICE SharedNodes<Item, false> at(int level) const
    {
        return {words + level * Item::WORDS * TEAMS, TEAMS};
    }

    const Op &op;
    uint32_t *const words;
    uint32_t waiting = 0; // A bit for each level that has a filled node.
};

// Element `at` of some arrays, which must have flags.
template <class Item> GR_DEVICE Node<Item> read_result(const gr_items &from, int64_t at)
{
    Node<Item> node = {{}, reinterpret_cast<const uint8_t *>(from.filled)[at] != 0};
    if (!node.is_filled) return node;
    Item::each([&](auto d, int k) GR_INLINED {
        constexpr int dtype = decltype(d)::value;
        const auto stored = reinterpret_cast<const Stored<dtype> *>(from.fields[k])[at];
        node.item.template set<dtype>(k, Element<dtype>::widen(stored));
    });
    return node;
}

template <class Item>
GR_DEVICE void write_result(const gr_items &to, int64_t at, const Node<Item> &node)
{
    Item::each([&](auto d, int k) GR_INLINED {
        constexpr int dtype = decltype(d)::value;
        reinterpret_cast<Stored<dtype> *>(to.fields[k])[at] =
            Element<dtype>::narrow(node.item.template get<dtype>(k));
    });
    if (to.filled) write_global<uint8_t>(to.filled + at, node.is_filled);
}

} // namespace gr
