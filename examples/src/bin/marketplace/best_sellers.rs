//! How much of each product has been sold.

use std::collections::BTreeMap;

use airside::{Failure, Projection, StoredEvent};

use crate::order::{Order, Sold};

pub(crate) struct BestSellers;

impl Projection for BestSellers {
    const NAME: &'static str = "best-sellers";
    type Source = Order;
    type View = BTreeMap<String, u64>;

    async fn apply(
        &mut self,
        sale: StoredEvent<Sold>,
        sold: &mut Self::View,
    ) -> Result<(), Failure> {
        for (product, quantity) in sale.event.0 {
            *sold.entry(product).or_default() += u64::from(quantity);
        }
        Ok(())
    }
}
