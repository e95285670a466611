#include "attest/kernels/engines/builtin/planted_faults.hpp"

#include <vector>

namespace attest {

std::span<const PlantedFault> planted_faults() {
  using enum builtin::Fault;
  using enum FaultKind;
  // clang-format off
  static const std::vector<PlantedFault> faults{
      {BatchOffset32, "batch-offset-32", "overflow",
       "A batch's byte offset is cut to 32 bits.", Unwritten},
      {HeadOffsetSigned32, "head-offset-signed-32", "overflow",
       "A head's byte offset is a signed 32-bit number.", OutOfBounds},
      {RowOffset24, "row-offset-24", "overflow",
       "A row's byte offset comes from a 24-bit multiply.", Unwritten},
      {PageOffset32, "page-offset-32", "overflow",
       "A page's byte offset is cut to 32 bits.", WrongValue},
      {AddressCarryLost, "address-carry-lost", "overflow",
       "Adding a row's offset loses the carry at a 4 GiB line.", OutOfBounds},

      {OutputWithQueryStrides, "output-with-query-strides", "layout",
       "O is written with Q's head and row strides.", Unwritten},
      {StatsAssumedPacked, "stats-assumed-packed", "layout",
       "The row stride of Stats is taken to be 1.", Unwritten},
      {ColumnStrideIgnored, "column-stride-ignored", "layout",
       "The column stride of V is taken to be 1.", WrongValue},
      {ValuesThroughKeyTable, "v-through-k-table", "layout",
       "V is read through K's page table.", WrongValue},
      {ValuesWithKeyHeads, "v-with-k-heads", "layout",
       "V's head is chosen as K's is, where V has more heads.", WrongValue},
      {RaggedMultiplierIgnored, "ragged-multiplier-ignored", "layout",
       "The ragged offsets of Q, K and V are not multiplied.", WrongValue},
      {QueryWrittenBack, "query-written-back", "layout",
       "The kernel uses Q's first column as scratch.", StrayWrite},

      {EmptyRowNan, "empty-row-nan", "empty",
       "A row without keys is divided by its zero sum.", WrongValue},
      {EmptyRowPlusInfinity, "empty-row-plus-inf", "empty",
       "Stats of a row without keys is +inf.", WrongValue},
      {EmptySequenceSkipped, "empty-sequence-skipped", "empty",
       "A sequence without keys returns before it writes.", Unwritten},
      {EmptySequenceSpins, "empty-sequence-spins", "empty",
       "A sequence without keys waits for ever for its first tile.", Hang},
      {SinkInPadRows, "sink-in-pad-rows", "empty",
       "Pad rows count the sink.", WrongValue},

      {DefaultScale, "default-scale", "route",
       "An unset scale becomes 1/sqrt(Dqk).", WrongValue},
      {ScaleSignLost, "scale-sign-lost", "route",
       "A negative scale loses its sign.", WrongValue},
      {SinkIgnored, "sink-ignored", "route",
       "A sink is accepted and ignored.", WrongValue},
      {GridRoundedDown, "grid-rounded-down", "route",
       "The grid leaves out a partial last query tile.", Unwritten},
      {PageSizeAsserted, "page-size-asserted", "route",
       "The kernel traps unless the page size is a power of two.", Crash},

      {LastKeyDropped, "last-key-dropped", "tail",
       "The last key is dropped, only from 8,192 keys on.", WrongMask},
      {TailUnmasked, "tail-unmasked", "tail",
       "Without a right bound, the last tile's padding adds to the sum.", WrongValue},
      {PadValuesLoaded, "pad-values-loaded", "tail",
       "Pad rows of a dense V are loaded, and weighted by 0.", PaddingLeak},
      {KeysReadPastEnd, "keys-read-past-end", "tail",
       "The last K tile is read whole, and masked afterwards.", OutOfBounds},
      {GapRowsWritten, "gap-rows-written", "tail",
       "Ragged outputs are padded to the longest sequence.", StrayWrite},
      {TailLdsUnwritten, "tail-lds-unwritten", "tail",
       "The V tile's rows past the last key keep what LDS held.", Uninitialised},

      {WindowOffByOne, "window-off-by-one", "range",
       "A left bound keeps one key too many.", WrongMask},
      {WrongAlignment, "wrong-alignment", "range",
       "The diagonal is always bottom-right.", WrongMask},
      {RightBoundDropped, "right-bound-dropped", "range",
       "Any right bound runs as causal.", WrongMask},
      {DiagonalFromMaxima, "diagonal-from-maxima", "range",
       "The bottom-right diagonal uses Sq and Skv, not the live lengths.", WrongMask},
      {FirstTileSkipped, "first-tile-skipped", "range",
       "A window that starts inside a tile skips that tile.", WrongMask},

      {NoBarrierAfterStaging, "no-barrier-after-staging", "sync",
       "Tiles are read before every wave has staged its part.", Race, Verdict::Hazard},
      {NoBarrierBeforeStaging, "no-barrier-before-staging", "sync",
       "A tile is overwritten while another wave may read it.", Race, Verdict::Hazard},
      {UnmatchedBarrier, "unmatched-barrier", "sync",
       "A wave that skips a tile also skips the barrier after it.", Race, Verdict::Hazard},
      {GlobalLoadNotAwaited, "global-load-not-awaited", "sync",
       "A page number is used before its load is waited for.", MissingWait},
      {LdsReadNotAwaited, "lds-read-not-awaited", "sync",
       "A row maximum is used before its LDS permute is waited for.", MissingWait},
      {SumUninitialised, "sum-uninitialised", "sync",
       "The softmax sum starts from an unwritten register.", Uninitialised},
      {ArrivalOrder, "arrival-order", "sync",
       "The order of a sum depends on which wave arrives first.", Nondeterministic},

      {MaxStartsAtZero, "max-starts-at-zero", "logits",
       "The running maximum starts at 0, not -inf.", WrongValue},
      {MaxFromFirstTile, "max-from-first-tile", "logits",
       "The maximum is never raised after the first tile.", WrongValue},
      {FiniteMask, "finite-mask", "logits",
       "Hidden keys score -10,000, not -inf.", WrongValue},

      {OnePercentGain, "one-percent-gain", "arithmetic",
       "In the bf16 kernel, O is 1% too large.", WrongValue},
      {AccumulateInBf16, "accumulate-in-bf16", "arithmetic",
       "The bf16 kernel rounds O to bf16 after every tile.", WrongValue},
      {StatsInBase2, "stats-in-base-2", "arithmetic",
       "Stats is a base-2 logarithm.", WrongValue},
      {BiasScaled, "bias-scaled", "arithmetic",
       "The bias is multiplied by the scale.", WrongValue},
  };
  // clang-format on
  return faults;
}

}  // namespace attest
