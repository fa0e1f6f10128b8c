package weir.bench;

/**
 * The twins of the types and functions in tests/plugins/bench. They are classes because Jackson fills in fields
 * without the buffering that a record's constructor needs.
 */
final class Events {
    private Events() {}

    public static final class Bid {
        public long auction;
        public long bidder;
        public long price;
        public String channel;
        public String url;
        public long dateTime;
        public String extra;

        Bid toEuros() {
            price = price * 908 / 1000;
            return this;
        }
    }

    public static final class Auction {
        public long id;
        public String itemName;
        public String description;
        public long initialBid;
        public long reserve;
        public long dateTime;
        public long expires;
        public long seller;
        public long category;
    }

    public static final class Person {
        public long id;
        public String name;
        public String emailAddress;
        public String creditCard;
        public String city;
        public String state;
        public long dateTime;
    }

    public static final class Offer {
        public long auction;
        public long bidder;
        public long price;
        public String itemName;
        public long category;
        public boolean meetsReserve;

        static Offer of(Bid bid, Auction auction) {
            return at(bid.bidder, bid.price, auction);
        }

        static Offer at(long bidder, long price, Auction auction) {
            Offer offer = new Offer();
            offer.auction = auction.id;
            offer.bidder = bidder;
            offer.price = price;
            offer.itemName = auction.itemName;
            offer.category = auction.category;
            offer.meetsReserve = price >= auction.reserve;
            return offer;
        }
    }

    public static final class Listing {
        public long auction;
        public long category;
        public String name;
        public String city;
        public String state;

        static Listing of(Auction auction, Person seller) {
            Listing listing = new Listing();
            listing.auction = auction.id;
            listing.category = auction.category;
            listing.name = seller.name;
            listing.city = seller.city;
            listing.state = seller.state;
            return listing;
        }
    }

    public static final class Visit {
        public long bids;
        public long total;

        Visit add(long moreBids, long amount) {
            bids += moreBids;
            total += amount;
            return this;
        }
    }

    public static final class Summary {
        public long bids;
        public long total;
        public long highest;
        public long leader;

        Summary add(Bid bid) {
            return add(bid.bidder, bid.price);
        }

        Summary add(long bidder, long price) {
            bids++;
            total += price;
            if (price > highest) {
                highest = price;
                leader = bidder;
            }
            return this;
        }
    }
}
